//! ServiceAccount.

use super::{Column, Deletion, Kind, Rules, items};

pub fn kind() -> Kind {
    Kind {
        short_names: vec!["sa".into()],
        columns: vec![
            Column::name(),
            Column::computed("Secrets", |account, _| items(&account["secrets"]).len().into()),
            Column::age(),
        ],
        rules: Rules {
            warnings: |account| {
                let pulls = account.get("imagePullSecrets");
                Vec::from_iter(pulls.map(|_| "imagePullSecrets: not supported by skiff: it has no effect".into()))
            },
            deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE },
            ..Rules::PLAIN
        },
        ..Kind::builtin("", "ServiceAccount", "serviceaccounts")
    }
}
