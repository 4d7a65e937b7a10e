//! ServiceAccount.

use super::{Column, Deletion, Kind, Rules, Subresource, items};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sa".into()],
        subresources: vec![Subresource::Token],
        columns: vec![
            Column::name(),
            Column::computed("Secrets", |account, _| items(&account["secrets"]).len().into()),
            Column::age(),
        ],
        rules: Rules { prepare, deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE }, ..Rules::PLAIN },
        ..Kind::builtin("", "ServiceAccount", "serviceaccounts")
    }
}

/// Its Secrets are in its own namespace, so their names say all.
fn prepare(account: &mut serde_json::Value, _: Option<&serde_json::Value>) {
    let secrets = super::json::items_mut(account, "secrets").iter_mut().filter_map(|secret| secret.as_object_mut());
    secrets.for_each(|secret| secret.retain(|field, _| field == "name"));
}
