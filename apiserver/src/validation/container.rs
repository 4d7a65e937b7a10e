//! Rules for one container.

use std::collections::HashSet;

use skiff_model::{Quantity, names};

use super::volume::inner_path;
use super::{Check, broken, config_key};

const HANDLERS: [&str; 5] = ["exec", "grpc", "httpGet", "sleep", "tcpSocket"];
const POD_FIELDS: [&str; 9] = [
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];

/// `volumes` are the names of the pod's.
pub fn container(container: &Check, volumes: &HashSet<&str>) {
    container.at("name").required().follows(names::dns_label);
    container.at("image").required();
    ports(&container.at("ports"));
    container.at("env").items().for_each(|one| variable(&one));
    for source in container.at("envFrom").items() {
        source.exactly_one("source", |field| field != "prefix");
        for reference in [source.at("configMapRef"), source.at("secretRef")].iter().filter(|it| it.is_set()) {
            reference.at("name").required().follows(names::dns_subdomain);
        }
    }
    mounts(&container.at("volumeMounts"), volumes);
    for mount in container.at("volumeMounts").items().filter(|mount| mount.value["mountPropagation"] == "Bidirectional")
    {
        if container.value["securityContext"]["privileged"] != true {
            mount.at("mountPropagation").forbidden("Bidirectional is available only to privileged containers");
        }
    }
    for device in container.at("volumeDevices").items() {
        device.at("devicePath").required();
        if !volumes.contains(device.at("name").text()) {
            device.at("name").not_found();
        }
    }
    resources(&container.at("resources"));
    container.at("resizePolicy").unique_by("resourceName");
    for policy in container.at("resizePolicy").items() {
        policy.at("resourceName").required().one_of(&["cpu", "memory"]);
        policy.at("restartPolicy").required().one_of(&["NotRequired", "RestartContainer"]);
    }
    for name in ["livenessProbe", "readinessProbe", "startupProbe"] {
        probe(&container.at(name), name == "readinessProbe");
    }
    ["postStart", "preStop"].iter().for_each(|hook| handler(&container.at("lifecycle").at(hook)));
    security_context(&container.at("securityContext"));
}

/// A pod's or a container's.
pub fn security_context(context: &Check) {
    ["runAsUser", "runAsGroup", "fsGroup"].iter().for_each(|name| context.at(name).between(0, i32::MAX.into()));
    context.at("supplementalGroups").items().for_each(|group| group.between(0, i32::MAX.into()));
    if context.value["allowPrivilegeEscalation"] == false && context.value["privileged"] == true {
        context
            .at("allowPrivilegeEscalation")
            .invalid("cannot set `allowPrivilegeEscalation` to false and `privileged` to true");
    }
    for profile in [context.at("seccompProfile"), context.at("appArmorProfile")].iter().filter(|it| it.is_set()) {
        let file = profile.at("localhostProfile");
        match profile.at("type").required().text() {
            "Localhost" => file.required().follows(inner_path),
            _ if file.is_set() => file.invalid("can only be set when the type is Localhost"),
            _ => {}
        }
    }
    context.at("seLinuxChangePolicy").one_of(&["Recursive"]);
    context.at("sysctls").unique_by("name");
    for sysctl in context.at("sysctls").items() {
        sysctl.at("name").required().follows(|name| {
            let is_word = |word: &str| {
                !word.is_empty()
                    && word.trim_matches(['-', '_']) == word
                    && word.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-_".contains(c))
            };
            broken([(
                name.split(['.', '/']).all(is_word),
                "must be words of lower-case letters, digits, '-' and '_', with '.' or '/' between",
            )])
        });
    }
}

fn ports(ports: &Check) {
    ports.unique_by("name");
    for port in ports.items() {
        port.at("name").follows(port_name);
        match port.at("containerPort") {
            number if number.count() == 0 => number.missing(""),
            number => number.between(1, 65535),
        }
        port.at("hostPort").between(1, 65535);
    }
}

pub fn port_name(name: &str) -> Vec<String> {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    broken([
        (name.len() <= 15, "must be no more than 15 characters"),
        (is_plain, "must contain only alpha-numeric characters (a-z, 0-9), and hyphens (-)"),
        (name.contains(|c: char| c.is_ascii_lowercase()), "must contain at least one letter (a-z)"),
        (!name.split('-').any(str::is_empty), "must not begin or end with a hyphen, or have two in a row"),
    ])
}

fn variable(variable: &Check) {
    variable.at("name").required().follows(|name| {
        let is_plain = name.chars().all(|c| (' '..='~').contains(&c) && c != '=');
        broken([(
            is_plain,
            "a valid environment variable name must consist only of printable ASCII characters other than '='",
        )])
    });
    let from = variable.at("valueFrom");
    if !from.is_set() {
        return;
    }
    if variable.at("value").is_set() {
        from.invalid("may not be specified when `value` is not empty");
    }
    from.exactly_one("source", |_| true);
    for reference in [from.at("configMapKeyRef"), from.at("secretKeyRef")].iter().filter(|reference| reference.is_set())
    {
        reference.at("name").required().follows(names::dns_subdomain);
        reference.at("key").required().follows(config_key);
    }
    downward_reference(&from, &POD_FIELDS);
}

/// The `fieldRef` or `resourceFieldRef` of a variable or a file. Single labels and annotations are always allowed.
pub fn downward_reference(from: &Check, fields: &[&str]) {
    let field = from.at("fieldRef");
    let path = field.at("fieldPath");
    let is_entry = |map: &&str| path.text().starts_with(map) && path.text().ends_with("']");
    field.at("apiVersion").one_of(&["v1"]);
    if field.is_set() && !["metadata.labels['", "metadata.annotations['"].iter().any(is_entry) {
        path.required().one_of(fields);
    }
    let reference = from.at("resourceFieldRef");
    if reference.is_set() {
        reference.at("resource").required().follows(|name| {
            let resource = name.strip_prefix("limits.").or(name.strip_prefix("requests."));
            broken([(
                resource.is_some_and(is_standard_resource),
                "must be the limits or requests of a standard resource, as in limits.cpu",
            )])
        });
    }
}

fn is_standard_resource(name: &str) -> bool {
    ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-")
}

fn mounts(mounts: &Check, volumes: &HashSet<&str>) {
    let mut paths = HashSet::new();
    for mount in mounts.items() {
        let (name, path) = (mount.at("name"), mount.at("mountPath"));
        if !volumes.contains(name.text()) {
            name.not_found();
        }
        if !paths.insert(path.required().text().to_owned()) {
            path.invalid("must be unique");
        }
        ["subPath", "subPathExpr"].iter().for_each(|name| mount.at(name).follows(inner_path));
        if mount.at("subPath").is_set() && mount.at("subPathExpr").is_set() {
            mount.at("subPathExpr").invalid("subPathExpr and subPath are mutually exclusive");
        }
    }
}

/// A map from resources to quantities.
pub fn amounts(amounts: &Check) {
    for (name, amount) in amounts.entries() {
        resource_name(name).into_iter().for_each(|why| amount.showing(&name.into()).invalid(why));
        self::amount(name, &amount);
    }
}

pub fn resource_name(name: &str) -> Vec<String> {
    let is_qualified = name.contains('/') && names::qualified_name(name).is_empty();
    super::broken([(is_standard_resource(name) || is_qualified, "must be a standard resource type or fully qualified")])
}

/// Devices and the like come only whole.
pub fn amount(resource: &str, amount: &Check) {
    let is_counted = resource.contains('/') && !resource.contains("kubernetes.io/");
    match amount.text().parse::<Quantity>() {
        Ok(quantity) if quantity.is_negative() => amount.invalid("must be greater than or equal to 0"),
        Ok(quantity) if is_counted && quantity.milli() % 1000 != 0 => amount.invalid("must be an integer"),
        _ => {}
    }
}

pub fn resources(resources: &Check) {
    let (limits, requests) = (resources.at("limits"), resources.at("requests"));
    amounts(&limits);
    amounts(&requests);
    let is_fixed =
        |name: &str| name.starts_with("hugepages-") || name.contains('/') && !name.contains("kubernetes.io/");
    for (name, request) in
        requests.entries().filter(|(name, request)| is_fixed(name) && limits.value[name] != *request.value)
    {
        match limits.key(name).is_set() {
            true => requests.showing(request.value).invalid(format!("must be equal to {name} limit")),
            false => limits.missing("Limit must be set for non overcommitable resources"),
        }
    }
    for (name, request) in requests.entries() {
        let limit = limits.key(name).text();
        if let (Ok(most), Ok(asked)) = (limit.parse::<Quantity>(), request.text().parse::<Quantity>())
            && asked > most
        {
            requests.showing(request.value).invalid(format!("must be less than or equal to {name} limit of {limit}"));
        }
    }
}

fn probe(probe: &Check, may_need_several_successes: bool) {
    if !probe.is_set() {
        return;
    }
    handler(probe);
    let counts = ["initialDelaySeconds", "timeoutSeconds", "periodSeconds", "successThreshold", "failureThreshold"];
    counts.iter().for_each(|name| probe.at(name).non_negative());
    if !may_need_several_successes && probe.at("successThreshold").count() != 1 {
        probe.at("successThreshold").invalid("must be 1");
    }
}

fn handler(handler: &Check) {
    if !handler.is_set() {
        return;
    }
    handler.exactly_one("handler type", |field| HANDLERS.contains(&field));
    if handler.at("exec").is_set() {
        handler.at("exec").at("command").required();
    }
    for action in ["grpc", "httpGet", "tcpSocket"].map(|name| handler.at(name)) {
        action.at("port").between(1, 65535);
        action.at("port").follows(port_name);
    }
}
