//! The labels by which sandboxes and containers are traced back to their pod. `crictl` knows them too.

use std::collections::HashMap;
use std::fmt;

/// One pod, as opposed to an earlier or later one of the same name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodId {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl PodId {
    const NAMESPACE_LABEL: &str = "io.kubernetes.pod.namespace";
    const NAME_LABEL: &str = "io.kubernetes.pod.name";
    pub(crate) const UID_LABEL: &str = "io.kubernetes.pod.uid";

    pub fn labels(&self) -> HashMap<String, String> {
        [(Self::NAMESPACE_LABEL, &self.namespace), (Self::NAME_LABEL, &self.name), (Self::UID_LABEL, &self.uid)]
            .map(|(label, value)| (label.to_owned(), value.clone()))
            .into()
    }

    pub(crate) fn from_labels(labels: &HashMap<String, String>) -> Option<Self> {
        let label = |label| labels.get(label).cloned();
        Some(Self {
            namespace: label(Self::NAMESPACE_LABEL)?,
            name: label(Self::NAME_LABEL)?,
            uid: label(Self::UID_LABEL)?,
        })
    }
}

impl fmt::Display for PodId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}_{}({})", self.name, self.namespace, self.uid)
    }
}
