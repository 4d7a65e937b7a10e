//! Rules for a `clientConfig`, which says where a webhook is.

use http::Uri;
use skiff_model::names;

use super::Check;

pub fn client_config(config: &Check) {
    let (url, service) = (config.at("url"), config.at("service"));
    if url.is_set() == service.is_set() {
        config.missing("exactly one of url or service is required");
    } else if url.is_set() {
        address(&url);
    } else {
        ["name", "namespace"].into_iter().for_each(|field| _ = service.at(field).required());
        service.at("port").between(1, 65535);
        service.at("path").follows(service_path);
    }
}

fn address(url: &Check) {
    let parsed = url.text().parse::<Uri>().unwrap_or_default();
    let user = parsed.authority().and_then(|authority| Some(authority.as_str().rsplit_once('@')?.0));
    let scheme = Some(parsed.scheme_str().unwrap_or_default()).filter(|scheme| *scheme != "https");
    for (part, why) in [
        (scheme, "'https' is the only allowed URL scheme; desired format: https://host[/path]"),
        (parsed.host().is_none().then_some(""), "host must be specified; desired format: https://host[/path]"),
        (user, "user information is not permitted in the URL"),
        (url.text().split_once('#').map(|(_, fragment)| fragment), "fragments are not permitted in the URL"),
        (parsed.query(), "query parameters are not permitted in the URL"),
    ] {
        part.into_iter().for_each(|part| url.showing(&part.into()).invalid(why));
    }
}

fn service_path(path: &str) -> Vec<String> {
    let Some(rest) = path.strip_prefix('/') else { return vec!["must start with a '/'".into()] };
    let problems = |(index, segment): (usize, &str)| match segment {
        "" => vec![format!("segment[{index}] may not be empty")],
        _ => names::dns_subdomain(segment).iter().map(|why| format!("segment[{index}]: {why}")).collect(),
    };
    rest.split_terminator('/').enumerate().flat_map(problems).collect()
}
