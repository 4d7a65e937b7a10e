use super::*;

fn ingress(name: &str, spec: Value) -> Value {
    json!({"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": name}, "spec": spec})
}

fn to(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"name": "http"}}})
}

fn rule(host: &str, path: &str, service: &str) -> Value {
    json!({"host": host, "http": {"paths": [{"path": path, "pathType": "Prefix", "backend": to(service)}]}})
}

#[test]
fn requests_are_routed_over_http_tls_http2_and_websocket() {
    let host = guarded_host(1);
    host.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=shop.example -addext subjectAltName=DNS:shop.example -keyout key -out crt
        kubectl create secret tls shop --cert crt --key key",
    );
    let rules = [
        rule("shop.example", "/", "shop"),
        rule("shop.example", "/socket", "socket"),
        rule("empty.example", "/", "empty"),
    ];
    apply(
        &host,
        [
            pod("shop", "node-1", json!({"app": "shop"})),
            pod("fallback", "node-1", json!({"app": "fallback"})),
            service("shop", "shop", json!({})),
            service("socket", "shop", json!({"ports": [{"name": "http", "port": 9000}]})),
            service("fallback", "fallback", json!({})),
            service("empty", "none", json!({})),
            ingress(
                "shop",
                json!({"rules": rules, "defaultBackend": to("fallback"), "tls": [{"hosts": ["shop.example"], "secretName": "shop"}]}),
            ),
            ingress("theirs", json!({"ingressClassName": "nginx", "rules": [rule("theirs.example", "/", "shop")]})),
        ],
    );
    host.run("kubectl wait ingress/shop --for jsonpath='{.status.loadBalancer.ingress[0].ip}'");
    let address = field(&host, "ingress/shop", ".status.loadBalancer.ingress[0].ip");
    let curl = |rest: &str| format!("curl -sS --cacert crt --connect-to ::{address}: {rest}");

    host.until(&curl("http://shop.example"), "shop");
    host.until(&curl("http://theirs.example"), "fallback");
    assert_eq!(field(&host, "ingress/theirs", ".status.loadBalancer.ingress"), "");
    assert_eq!(host.run(&curl("-w '%{http_version}' https://shop.example")), "shop\n2");
    assert_eq!(host.run(&curl("-o /dev/null -w '%{http_code}' http://empty.example")), "503");
    let own = own_address(&host);
    let forged = curl(
        "-H 'X-Forwarded-For: 1.2.3.4' https://shop.example/cgi-bin/headers | grep -e _FOR= -e _PROTO= | sort | xargs",
    );
    assert_eq!(host.run(&forged), format!("HTTP_X_FORWARDED_FOR={own} HTTP_X_FORWARDED_PROTO=https"));

    let talk = |text: &str, lines| {
        format!("exec 3<>/dev/tcp/{address}/80; printf '{text}' >&3; timeout 5 head -n {lines} <&3 | tr -d '\\r'")
    };
    assert_eq!(host.run(&talk(r"nonsense\r\n\r\n", 1)), "HTTP/1.1 400 Bad Request");
    let stripped = curl("-H 'Connection: x-forwarded-for' http://shop.example/cgi-bin/headers | grep _FOR=");
    assert_eq!(host.run(&stripped), format!("HTTP_X_FORWARDED_FOR={own}"));
    assert_eq!(host.run(&curl("-o /dev/null -w '%{http_code}' -H 'Host: me@shop.example' http://shop.example")), "400");
    host.run(r#"kubectl patch ingress shop --subresource status --type merge -p '{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}}'"#);
    host.run("kubectl delete secret shop");
    host.until(
        "kubectl get events --field-selector reason=BadCertificate -o jsonpath='{..involvedObject.name}'",
        "shop",
    );

    assert_eq!(
        field(&host, "ingress/shop", ".status.loadBalancer.ingress[0].ip"),
        "192.0.2.1",
        "another controller's stays"
    );

    let upgrade = r"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
    let server = format!(
        r#"perl -MIO::Socket -e '$l = IO::Socket::INET->new(LocalPort => 9000, Listen => 1); while ($c = $l->accept) {{
        1 until <$c> eq "\r\n"; print $c "HTTP/1.1 101 Switching\r\n{upgrade}"; print $c uc <$c> }}' >/dev/null 2>&1 &"#
    );
    host.run(&inside("shop", &server));
    let handshake = format!(r"GET /socket HTTP/1.1\r\nHost: shop.example\r\n{upgrade}");
    let converse = format!(
        r#"exec 3<>/dev/tcp/{address}/80; printf '{handshake}' >&3; while read -rt 5 -u 3 line && [ "$line" != $'\r' ]; do :; done
        echo hello >&3; timeout 5 head -n 1 <&3; exit"#
    );
    host.until(&converse, "HELLO");
}
