//! `skiff ui`: who is let in, and the page itself in Chromium.

use skiff_tests::{Background, Host};

fn serve(host: &Host) -> (Background, String) {
    let ui = host.background("skiff ui --port 8700 > link");
    host.until("grep -c ^http://127.0.0.1:8700/ link", "1");
    (ui, host.run("cat link"))
}

#[test]
fn only_a_request_with_the_token_from_the_page_itself_is_answered() {
    let host = Host::with_control_plane();
    host.run("kubectl create deployment web --image web:1; kubectl create secret generic key --from-literal a=b");
    let (_ui, link) = serve(&host);
    let status = |request: &str| host.run(&format!("curl -s -o answer -w '%{{http_code}}' {request}"));
    let scale = format!("-X POST '{link}scale?kind=Deployment&namespace=default&name=web&replicas=7'");
    let refused = [
        "http://127.0.0.1:8700/".into(),
        "http://127.0.0.1:8700/stream".into(),
        format!("http://127.0.0.1:8700/{}/", "0".repeat(32)),
        format!("-H 'Host: example.com:8700' {link}"),
        format!("-H 'Host: localhost.example.com' {link}"),
        format!("-H 'Origin: http://example.com' {scale}"),
        format!("-H 'Origin: http://127.0.0.1:8701' {scale}"),
        format!("-H 'Origin: null' {scale}"),
    ];
    refused.iter().for_each(|request| assert_eq!(status(request), "403", "{request}"));
    assert_eq!(status(&format!("'{link}yaml?kind=Secret&namespace=default&name=key'")), "400");
    assert_eq!(status(&format!("-X POST '{link}delete?kind=Pod&namespace=default&name='")), "400");
    let replicas = "kubectl get deploy/web -o jsonpath='{.spec.replicas}'";
    assert_eq!(host.run(replicas), "1");

    assert_eq!(status(&format!("-H 'Origin: http://127.0.0.1:8700' {scale}")), "200");
    assert_eq!(host.run(replicas), "7");
    assert_eq!(host.run("ss -Hltn sport = 8700 | awk '{print $4}'"), "127.0.0.1:8700");
    host.fails("skiff ui --port 8700", "cannot listen on port 8700");
}

#[test]
fn the_page_works_in_chromium() {
    let host = Host::empty();
    host.run("skiff up --offline --nodes 2 --notice-seconds 5");
    let (_ui, link) = serve(&host);
    // Chromium drops its requests when an address of the machine changes.
    host.until("ip -6 address show tentative", "");
    let report =
        host.run(&format!("LINK={link} node --test {}/../crates/ui/browser/page.test.js", env!("CARGO_MANIFEST_DIR")));
    assert!(report.contains("pass 8"), "{report}");
}
