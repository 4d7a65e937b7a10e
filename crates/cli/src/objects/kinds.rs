//! Finds the kinds and objects that the user means by `pods`, `deploy/web` or `rs,pods`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use skiff_control::api::Api;
use skiff_control::discovery::{Served, discover};
use skiff_model::Kind;

pub const DEFINITION: &str = "CustomResourceDefinition";

pub struct Kinds(Vec<Served>);

/// One object, or without a name all of a kind.
#[derive(Debug, PartialEq)]
pub struct Target {
    pub kind: Kind,
    pub name: Option<String>,
}

impl Kinds {
    pub async fn discover(api: &Api) -> Result<Self> {
        Ok(Self(discover(api).await?))
    }

    /// Reads `KIND[,KIND]... [NAME]...` or `KIND/NAME...`.
    pub fn targets(&self, words: &[String]) -> Result<Vec<Target>> {
        let mut wanted = Vec::new();
        match words {
            [kinds, names @ ..] if !kinds.contains('/') => {
                for kind in kinds.split(',') {
                    wanted.extend(names.iter().map(|name| (kind, Some(name.as_str()))));
                    wanted.extend(names.is_empty().then_some((kind, None)));
                }
            }
            _ => {
                for word in words {
                    let (kind, name) =
                        word.split_once('/').with_context(|| format!("write {word:?} as KIND/NAME, like the first"))?;
                    wanted.push((kind, Some(name)));
                }
            }
        }
        let mut targets = Vec::new();
        for (kind, name) in wanted {
            // Without its name, the path of one object is the path of them all.
            ensure!(!matches!(name, Some("" | "." | "..")), "{:?} is not a name", name.unwrap_or_default());
            targets.extend(self.called(kind)?.into_iter().map(|kind| Target { kind, name: name.map(str::to_owned) }));
        }
        Ok(targets)
    }

    /// The kind with this plural, singular or short name, or all kinds in a category such as `all`.
    fn called(&self, word: &str) -> Result<Vec<Kind>> {
        let lowercase = word.to_lowercase();
        let (name, group) = lowercase.split_once('.').map_or((&*lowercase, None), |(name, group)| (name, Some(group)));
        let answers_to = |Served { kind, short_names, .. }: &&Served| {
            group.is_none_or(|group| kind.group() == group)
                && (kind.plural == name
                    || kind.name.eq_ignore_ascii_case(name)
                    || short_names.iter().any(|short| short == name))
        };
        let in_category = self.0.iter().filter(|served| served.categories.contains(&lowercase));
        let found: Vec<_> = self.0.iter().find(answers_to).map_or_else(|| in_category.collect(), |one| vec![one]);
        if found.is_empty() {
            let known: std::collections::BTreeSet<_> = self.0.iter().map(|served| &*served.kind.plural).collect();
            bail!("the server has no kind called {word:?}\n  help: {}", skiff_insight::suggest(name, known));
        }
        Ok(found.into_iter().map(|served| served.kind.clone()).collect())
    }

    /// Adds the kind that an object defines, if it is a definition.
    pub fn learn(&mut self, object: &Value) {
        let (spec, text) = (&object["spec"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
        for version in spec["versions"].as_array().filter(|_| object["kind"] == DEFINITION).into_iter().flatten() {
            let kind = Kind {
                api_version: format!("{}/{}", text(&spec["group"]), text(&version["name"])).into(),
                name: text(&spec["names"]["kind"]).into(),
                plural: text(&spec["names"]["plural"]).into(),
                namespaced: spec["scope"] == "Namespaced",
            };
            self.0.push(Served { kind, short_names: vec![], categories: vec![], verbs: vec![], subresources: vec![] });
        }
    }

    /// The kind that a manifest declares.
    pub fn declared(&self, api_version: &str, name: &str) -> Result<Kind> {
        let served = self.0.iter().find(|served| served.kind.api_version == api_version && served.kind.name == name);
        Ok(served.with_context(|| format!("the server has no kind {name:?} in version {api_version:?}"))?.kind.clone())
    }
}

/// As in `deployment.apps/web`.
pub fn label(kind: &Kind) -> String {
    let name = kind.name.to_lowercase();
    if kind.group().is_empty() { name } else { format!("{name}.{}", kind.group()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets(words: &str) -> Result<Vec<String>> {
        let served = |kind, short: &str| Served {
            kind,
            short_names: vec![short.into()],
            categories: vec!["all".into()],
            verbs: vec![],
            subresources: vec![],
        };
        let kinds = Kinds(vec![served(Kind::POD, "po"), served(Kind::DEPLOYMENT, "deploy")]);
        let targets = kinds.targets(&words.split(' ').map(str::to_owned).collect::<Vec<_>>())?;
        Ok(targets
            .into_iter()
            .map(|Target { kind, name }| format!("{}/{}", label(&kind), name.unwrap_or("*".into())))
            .collect())
    }

    #[test]
    fn kinds_answer_to_every_name_that_kubectl_takes() {
        assert_eq!(targets("po a b").unwrap(), ["pod/a", "pod/b"]);
        assert_eq!(targets("Pod/a deployments.apps/b").unwrap(), ["pod/a", "deployment.apps/b"]);
        assert_eq!(targets("all").unwrap(), targets("pods,deploy").unwrap());
    }

    #[test]
    fn an_empty_name_never_means_all_objects() {
        assert!(targets("pod/").is_err() && targets("pod ").is_err());
    }
}
