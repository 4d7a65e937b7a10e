//! What a pod is called, and how it looks up other names.

use skiff_cri::api::DnsConfig;

use crate::pod::{DnsPolicy, Pod};
use crate::pods::Settings;
use crate::pods::history::Sandbox;

const CLUSTER_DOMAIN: &str = "cluster.local";
const MAX_HOSTNAME: usize = 63;
/// The C library reads no more.
const MAX_SERVERS: usize = 3;
const LOOPBACK_HOSTS: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n\
    fe00::0\tip6-localnet\nfe00::0\tip6-mcastprefix\nfe00::1\tip6-allnodes\nfe00::2\tip6-allrouters\n";

/// Empty for a pod that has the node's.
pub fn kernel_hostname(pod: &Pod) -> String {
    match full_name(pod) {
        _ if pod.spec.host_network => String::new(),
        Some(full) if pod.spec.set_hostname_as_fqdn => full,
        _ => short_name(pod).into(),
    }
}

fn short_name(pod: &Pod) -> &str {
    let name = if pod.spec.hostname.is_empty() { &pod.metadata.name } else { &pod.spec.hostname };
    name[..name.floor_char_boundary(MAX_HOSTNAME)].trim_end_matches(['-', '.'])
}

fn full_name(pod: &Pod) -> Option<String> {
    let (subdomain, namespace) = (&pod.spec.subdomain, &pod.metadata.namespace);
    (!subdomain.is_empty()).then(|| format!("{}.{subdomain}.{namespace}.svc.{CLUSTER_DOMAIN}", short_name(pod)))
}

/// The text of `/etc/hosts`. Tools know it by its first line.
pub fn hosts(pod: &Pod, sandbox: &Sandbox, settings: &Settings) -> String {
    let mut text = if pod.spec.host_network {
        format!("# Kubernetes-managed hosts file (host network).\n{}", settings.hosts)
    } else {
        let address = sandbox.address.as_deref().unwrap_or_default();
        let full = full_name(pod).map(|name| name + "\t").unwrap_or_default();
        format!("# Kubernetes-managed hosts file.\n{LOOPBACK_HOSTS}{address}\t{full}{}\n", short_name(pod))
    };
    if !pod.spec.host_aliases.is_empty() {
        text += "\n# Entries added by HostAliases.\n";
        text.extend(
            pod.spec.host_aliases.iter().map(|alias| format!("{}\t{}\n", alias.ip, alias.hostnames.join("\t"))),
        );
    }
    text
}

/// The content of `/etc/resolv.conf`: what the policy gives, with the pod's own `dnsConfig` on top.
pub fn resolver(pod: &Pod, settings: &Settings) -> Option<DnsConfig> {
    let node = parse(&settings.resolv_conf);
    let mut config = match (pod.spec.dns_policy, pod.spec.host_network, settings.cluster_dns) {
        (DnsPolicy::None, ..) => DnsConfig::default(),
        (DnsPolicy::ClusterFirst, false, Some(server)) | (DnsPolicy::ClusterFirstWithHostNet, _, Some(server)) => {
            let within = [format!("{}.svc.", pod.metadata.namespace), "svc.".into(), String::new()];
            let searches = within.map(|prefix| prefix + CLUSTER_DOMAIN).into_iter().chain(node.searches).collect();
            DnsConfig { servers: vec![server.to_string()], searches, options: vec!["ndots:5".into()] }
        }
        _ => node,
    };
    let own = &pod.spec.dns_config;
    for (list, more) in [(&mut config.servers, &own.nameservers), (&mut config.searches, &own.searches)] {
        let new: Vec<_> = more.iter().filter(|entry| !list.contains(entry)).cloned().collect();
        list.extend(new);
    }
    config.servers.truncate(MAX_SERVERS);
    for option in &own.options {
        config.options.retain(|old| old.split(':').next() != Some(&option.name));
        config.options.push(format!("{}:{}", option.name, option.value).trim_end_matches(':').into());
    }
    (config != DnsConfig::default()).then_some(config)
}

fn parse(resolv_conf: &str) -> DnsConfig {
    let mut config = DnsConfig::default();
    for line in resolv_conf.lines() {
        let mut words = line.split_whitespace().map(str::to_owned);
        match words.next().as_deref() {
            Some("nameserver") => config.servers.extend(words.next()),
            Some("search") => config.searches = words.filter(|domain| domain != ".").collect(),
            Some("options") => config.options.extend(words),
            _ => {}
        }
    }
    config
}
