//! Rewrites a server's links to itself, in redirects and in HTML, so that they lead through the proxy.

use std::sync::LazyLock;

use axum::body::Body;
use axum::response::Response;
use futures::{StreamExt, stream};
use http::HeaderValue;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use regex::bytes::{Captures, Regex};

static TAG: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i-u)<[a-z][^<>]*>").expect("it is valid"));
/// An attribute that holds a URL: all before the URL, and the URL.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    let names = "action|background|cite|data|formaction|href|manifest|poster|src";
    Regex::new(&format!(r#"(?i-u)(\s(?:{names})\s*=\s*["']?)([^\s"'>]+)"#)).expect("it is valid")
});
/// The start of a tag waits for its end, unless it is longer than this.
const LONGEST_TAG: usize = 64 << 10;

pub struct Links {
    /// The path of the proxy.
    pub prefix: String,
    /// The server's address and port, as it was told them.
    pub host: String,
}

impl Links {
    pub fn lead_back(self, response: Response) -> Response {
        let (mut head, body) = response.into_parts();
        if let Some(location) = head.headers.get_mut(LOCATION)
            && let Ok(rewritten) = HeaderValue::from_bytes(&self.url(location.as_bytes()))
        {
            *location = rewritten;
        }
        let is_html = head.headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/html"));
        if !is_html || head.headers.contains_key(CONTENT_ENCODING) {
            return Response::from_parts(head, body);
        }
        head.headers.remove(CONTENT_LENGTH);
        let mut held = Vec::new();
        let chunks = body.into_data_stream().map(Some).chain(stream::iter([None])).map(move |chunk| {
            let Some(chunk) = chunk.transpose()? else { return Ok::<_, axum::Error>(std::mem::take(&mut held)) };
            held.extend_from_slice(&chunk);
            let open = held.iter().rposition(|byte| b"<>".contains(byte));
            let open = open.filter(|&at| held[at] == b'<' && held.len() - at < LONGEST_TAG);
            let rest = held.split_off(open.unwrap_or(held.len()));
            Ok(self.html(&std::mem::replace(&mut held, rest)))
        });
        Response::from_parts(head, Body::from_stream(chunks))
    }

    fn html(&self, html: &[u8]) -> Vec<u8> {
        let link = |link: &Captures| [&link[1], &self.url(&link[2])].concat();
        TAG.replace_all(html, |tag: &Captures| LINK.replace_all(&tag[0], link).into_owned()).into_owned()
    }

    /// Relative links, and those to other servers, are right as they are.
    fn url(&self, url: &[u8]) -> Vec<u8> {
        let own = |scheme: &&str| url.strip_prefix(scheme.as_bytes())?.strip_prefix(self.host.as_bytes());
        let path = ["http://", "https://", "//"].iter().find_map(own).unwrap_or(url);
        let is_absolute = path.starts_with(b"/") && !path.starts_with(b"//");
        match is_absolute {
            true if path.starts_with(self.prefix.as_bytes()) => path.into(),
            true => [self.prefix.as_bytes(), path].concat(),
            false => url.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_links_to_the_server_itself_change_wherever_a_chunk_ends() {
        let page = r#"<a href="/x">src=/t</a><IMG SRC=http://10.0.0.1:80/i><a href='//far/y' title="/z"><a href=r> <"#;
        let wanted = r#"<a href="/p/x">src=/t</a><IMG SRC=/p/i><a href='//far/y' title="/z"><a href=r> <"#;
        for (first, second) in (0..page.len()).map(|at| page.split_at(at)) {
            let body = Body::from_stream(stream::iter([first, second].map(Ok::<_, axum::Error>)));
            let response = Response::builder().header(CONTENT_TYPE, "text/html").body(body).unwrap();
            let response = Links { prefix: "/p".into(), host: "10.0.0.1:80".into() }.lead_back(response);
            assert_eq!(axum::body::to_bytes(response.into_body(), 999).await.unwrap(), wanted);
        }
    }
}
