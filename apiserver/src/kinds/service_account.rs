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
        rules: Rules { deletion: Deletion { shows_object: true, ..Deletion::AT_ONCE }, ..Rules::PLAIN },
        ..Kind::builtin("", "ServiceAccount", "serviceaccounts")
    }
}
