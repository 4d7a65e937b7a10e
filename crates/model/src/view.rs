//! Views: structs that decode only as much of an object as their reader needs.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Key, Kind, LabelSelector, Meta, OwnerReference, Revision};

/// What a cache needs to know to hold and index an object.
pub trait View: Any + Send + Sync {
    fn meta(&self) -> &Meta;

    /// The node that the object is bound to.
    fn node(&self) -> Option<&str> {
        None
    }

    /// Which other objects this one means.
    fn selector(&self) -> Option<&LabelSelector> {
        None
    }
}

/// A view of one known kind. [`object!`](crate::object) implements it.
pub trait Object: View + DeserializeOwned {
    const KIND: Kind;

    /// The entry by which a dependent names this object as its controller.
    fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: Self::KIND.api_version.into(),
            kind: Self::KIND.name.into(),
            name: self.meta().name.clone(),
            uid: self.meta().uid.clone(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }
}

/// Declares a struct with a `metadata` field to be a view of a kind. `selects by spec.selector` may follow, or
/// methods of [`View`].
///
/// ```
/// use skiff_model::{Kind, Meta, object};
///
/// #[derive(serde::Deserialize)]
/// struct Account {
///     metadata: Meta,
/// }
/// object!(Account, Kind::SERVICE_ACCOUNT);
/// ```
#[macro_export]
macro_rules! object {
    ($view:ty, $kind:expr, selects by $($field:ident).+) => {
        $crate::object!($view, $kind, fn selector(&self) -> Option<&$crate::LabelSelector> { Some(&self.$($field).+) });
    };
    ($view:ty, $kind:expr $(, $method:item)*) => {
        impl $crate::View for $view {
            fn meta(&self) -> &$crate::Meta {
                &self.metadata
            }
            $($method)*
        }

        impl $crate::Object for $view {
            const KIND: $crate::Kind = $kind;
        }
    };
}

/// The view that fits every kind.
#[derive(Clone, Debug, Deserialize)]
pub struct Metadata {
    #[serde(default)]
    pub metadata: Meta,
}

impl View for Metadata {
    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

/// One object as it was seen. A write through a reference fails if the object has since been replaced or changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub kind: Kind,
    pub key: Key,
    pub uid: String,
    pub revision: Revision,
}

impl Reference {
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        Self { kind, key: meta.key(), uid: meta.uid.clone(), revision: meta.resource_version }
    }

    /// Whichever object has this name, in whatever state.
    pub fn named(kind: Kind, key: Key) -> Self {
        Self { kind, key, uid: String::new(), revision: Revision::default() }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key)
    }
}

/// Anything that can stand for an object in a plan.
pub trait Refer {
    fn reference(&self) -> Reference;
}

impl<T: Object> Refer for T {
    fn reference(&self) -> Reference {
        Reference::new(T::KIND, self.meta())
    }
}

impl<T: Object> Refer for Arc<T> {
    fn reference(&self) -> Reference {
        T::reference(self)
    }
}

impl Refer for Reference {
    fn reference(&self) -> Reference {
        self.clone()
    }
}
