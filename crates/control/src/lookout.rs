//! A watch that lasts only as long as someone holds it, for the few objects of a kind that a loop needs just now.

use std::sync::Arc;

use skiff_model::{Key, Object};

use crate::api::JSON;
use crate::watch::Watch;
use crate::{Cache, Runtime};

/// Dropping it ends the watch. A loop does not read its own writes through it.
pub struct Lookout<T> {
    pub cache: Cache<T>,
    watch: Arc<Watch>,
}

impl Runtime {
    /// Watches the object at `key`, or with an empty name its whole namespace. `on_filled` follows the first list.
    pub fn look_out<T: Object>(&self, key: &Key, on_filled: impl FnOnce() + Send + 'static) -> Lookout<T> {
        let selector = if key.name.is_empty() { String::new() } else { format!("metadata.name={}", escape(&key.name)) };
        let mut watch = Watch::new::<T>(self.api().clone(), T::KIND, &selector, JSON);
        watch.namespace = key.namespace.to_string();
        let (watch, random) = (Arc::new(watch), self.random().clone());
        let running = watch.clone();
        self.spawn(async move {
            let first_list = async {
                running.filled().await;
                on_filled();
            };
            futures::join!(running.run(random), first_list);
        });
        Lookout { cache: Cache::new(watch.store.clone()), watch }
    }
}

fn escape(name: &str) -> String {
    name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
}

impl<T> Lookout<T> {
    /// Until it is, an empty cache says nothing.
    pub fn is_filled(&self) -> bool {
        self.watch.is_filled()
    }
}

impl<T> Drop for Lookout<T> {
    fn drop(&mut self) {
        self.watch.stop();
    }
}
