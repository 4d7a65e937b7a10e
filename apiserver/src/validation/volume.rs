//! Rules for a pod's volumes.

use skiff_model::names;

use super::container::downward_reference;
use super::{Check, broken, claim_spec, only_labels_and_annotations};

const FILE_FIELDS: [&str; 5] =
    ["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];

/// The field that says what a source refers to.
const REFERENCES: [(&str, &str); 4] =
    [("configMap", "name"), ("hostPath", "path"), ("persistentVolumeClaim", "claimName"), ("secret", "secretName")];

pub fn volume(volume: &Check) {
    volume.at("name").required().follows(names::dns_label);
    volume.exactly_one("volume type", |field| field != "name");
    for (source, reference) in REFERENCES.into_iter().filter(|(source, _)| volume.at(source).is_set()) {
        volume.at(source).at(reference).required();
    }
    volume.at("hostPath").at("path").follows(node_path);
    if volume.at("emptyDir").at("sizeLimit").text().starts_with('-') {
        volume.at("emptyDir").at("sizeLimit").forbidden("must not be negative");
    }
    if volume.at("ephemeral").is_set() {
        claim_template(volume.at("ephemeral").at("volumeClaimTemplate").required());
    }
    ["configMap", "downwardAPI", "projected", "secret"].iter().for_each(|source| files(&volume.at(source)));
    for projection in volume.at("projected").at("sources").items() {
        ["configMap", "downwardAPI", "secret"].iter().for_each(|source| files(&projection.at(source)));
        if projection.entries().count() > 1 {
            projection.forbidden("may not specify more than 1 volume type per source");
        }
        for source in [projection.at("configMap"), projection.at("secret")].iter().filter(|source| source.is_set()) {
            source.at("name").required();
        }
        let token = projection.at("serviceAccountToken");
        if token.is_set() {
            token.at("path").required().follows(file_path);
            token.at("expirationSeconds").between(600, 1 << 32);
        }
    }
}

pub fn node_path(path: &str) -> Vec<String> {
    broken([(!climbs(path), "must not contain '..'")])
}

fn claim_template(template: &Check) {
    only_labels_and_annotations(&template.at("metadata"));
    if template.is_set() {
        claim_spec(&template.at("spec"));
    }
}

fn files(source: &Check) {
    source.at("defaultMode").between(0, 0o777);
    for file in source.at("items").items() {
        file.at("path").required().follows(file_path);
        match file.value.get("key") {
            Some(_) => _ = file.at("key").required(),
            None => file.exactly_one("source", |field| field.ends_with("Ref")),
        }
        downward_reference(&file, &FILE_FIELDS);
        file.at("mode").between(0, 0o777);
    }
}

/// Names that start with two dots are the agent's, for swapping files atomically.
fn file_path(path: &str) -> Vec<String> {
    [inner_path(path), broken([(climbs(path) || !path.starts_with(".."), "must not start with '..'")])].concat()
}

/// A path that stays inside its volume.
pub fn inner_path(path: &str) -> Vec<String> {
    broken([(!path.starts_with('/'), "must be a relative path"), (!climbs(path), "must not contain '..'")])
}

fn climbs(path: &str) -> bool {
    path.split('/').any(|segment| segment == "..")
}
