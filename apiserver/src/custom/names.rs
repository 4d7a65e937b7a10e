//! A custom kind's names, which it gets only if no other kind of its group has them.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use skiff_model::Timestamp;

use crate::kinds::{Kinds, items, spell};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Names {
    pub plural: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub singular: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<String>,
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub list_kind: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
}

impl Names {
    pub fn accepted_in(status: &Value) -> Names {
        Names::deserialize(&status["acceptedNames"]).unwrap_or_default()
    }

    fn all(self) -> impl Iterator<Item = String> {
        [self.plural, self.singular, self.kind, self.list_kind].into_iter().chain(self.short_names)
    }

    /// Puts the names that are free among the accepted ones, and says in the conditions how that went.
    pub fn claim(&self, group: &str, kinds: &Kinds, status: &mut Value, now: Timestamp) {
        let mut accepted = Names { categories: self.categories.clone(), ..Names::accepted_in(status) };
        let taken = self.taken(group, kinds, &accepted);
        let mut conflict = None;
        let mut is_free = |reason, wanted: &[String]| {
            let clash = wanted.iter().find(|name| taken.contains(*name));
            clash.inspect(|name| conflict = Some((reason, format!("{name:?} is already in use")))).is_none()
        };
        if is_free("ShortNamesConflict", &self.short_names) {
            accepted.short_names.clone_from(&self.short_names);
        }
        for (reason, wanted, accepted) in [
            ("PluralConflict", &self.plural, &mut accepted.plural),
            ("SingularConflict", &self.singular, &mut accepted.singular),
            ("KindConflict", &self.kind, &mut accepted.kind),
            ("ListKindConflict", &self.list_kind, &mut accepted.list_kind),
        ] {
            if is_free(reason, std::slice::from_ref(wanted)) {
                accepted.clone_from(wanted);
            }
        }
        status["acceptedNames"] = json!(accepted);
        let is_established = holds(status, "Established");
        let mut set =
            |name, holds, reason, message: &str| set_condition(status, name, holds, reason, message, Some(now));
        match conflict {
            None => {
                set("NamesAccepted", true, "NoConflicts", "no conflicts found");
                set("Established", true, "InitialNamesAccepted", "the initial names have been accepted");
            }
            Some((reason, message)) => {
                set("NamesAccepted", false, reason, &message);
                if !is_established {
                    set("Established", false, "NotAccepted", "not all names are accepted");
                }
            }
        }
    }

    fn taken(&self, group: &str, kinds: &Kinds, held: &Names) -> HashSet<String> {
        if held == self {
            return HashSet::new();
        }
        let builtin = kinds.of_group(group).filter(|kind| kind.custom.is_none());
        let others = kinds.definitions_of(group).filter(|other| other.names.plural != self.plural);
        let custom = others.flat_map(|other| Names::accepted_in(&other.status).all());
        builtin.flat_map(|kind| [kind.plural.clone(), kind.name.clone()]).chain(custom).collect()
    }
}

pub fn holds(status: &Value, condition: &str) -> bool {
    items(&status["conditions"]).iter().any(|it| it["type"] == condition && it["status"] == "True")
}

pub fn set_condition(status: &mut Value, name: &str, holds: bool, reason: &str, message: &str, now: Option<Timestamp>) {
    let mut all = items(&status["conditions"]).to_vec();
    let position = all.iter().position(|known| known["type"] == name);
    let mut new =
        json!({"type": name, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message});
    let old = position.map(|position| &all[position]).filter(|old| old["status"] == new["status"]);
    if let Some(time) = old.and_then(|old| old.get("lastTransitionTime").cloned()).or(now.map(|now| spell(now).into()))
    {
        new["lastTransitionTime"] = time;
    }
    match position {
        Some(position) => all[position] = new,
        None => all.push(new),
    }
    status["conditions"] = all.into();
}

/// Sorts versions as clients prefer them: `v2`, `v1`, `v2beta1`, `v1alpha2`, `v1alpha1`, and then any other name.
pub fn rank(version: &str) -> impl Ord {
    let parse = |rest: &str| {
        let staged =
            [(0, "alpha"), (1, "beta")].into_iter().find_map(|(stage, name)| Some((stage, rest.split_once(name)?)));
        let (stage, (major, minor)): (u8, _) = staged.unwrap_or((2, (rest, "0")));
        Some((stage, major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
    };
    (Reverse(version.strip_prefix('v').and_then(parse)), version)
}
