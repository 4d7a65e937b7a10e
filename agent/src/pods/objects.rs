//! The other objects that a pod refers to. Each has one watch, which its pods share and which ends with the last.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Deserializer, de};
use skiff_control::{Cause, Lookout, Queue, Runtime};
use skiff_cri::PodId;
use skiff_model::service::Service;
use skiff_model::storage::{Claim, Volume};
use skiff_model::{Key, Kind, Meta, Object, object};

use super::claims::Binding;
use crate::node::Node;
use crate::pod::Pod;

/// The keys of a ConfigMap or a Secret. Nothing that holds a Secret's is `Debug`.
pub type Data = BTreeMap<String, Bytes>;

/// Those that exist, of the objects that one pod refers to.
#[derive(Clone, Default)]
pub struct Objects {
    pub data: BTreeMap<(Sort, String), Data>,
    pub services: Vec<Arc<Service>>,
    pub runtime_handler: Option<String>,
    pub claims: BTreeMap<String, Binding>,
    /// Only if it has claims.
    pub node: Option<Arc<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sort {
    ConfigMap,
    Secret,
}

impl Objects {
    /// `None` if the object is missing and may be.
    pub fn data(&self, sort: Sort, name: &str, is_optional: bool) -> Result<Option<&Data>, String> {
        match self.data.get(&(sort, name.into())) {
            None if !is_optional => Err(format!("{} {name:?} not found", format!("{sort:?}").to_lowercase())),
            found => Ok(found),
        }
    }
}

/// The ConfigMaps and Secrets that a pod names anywhere.
pub fn references(pod: &Pod) -> BTreeSet<(Sort, &str)> {
    let containers = || pod.spec.all_containers();
    let whole = containers().flat_map(|it| &it.env_from).map(|it| (&it.config_map_ref, &it.secret_ref));
    let origins = containers().flat_map(|it| &it.env).filter_map(|it| it.value_from.as_ref());
    let variables = whole.chain(origins.map(|it| (&it.config_map_key_ref, &it.secret_key_ref)));
    let variables = variables.map(|(map, secret)| [map, secret].map(|it| it.as_ref().map(|it| &*it.name)));
    let projections = pod.spec.mounted_volumes().flat_map(|volume| volume.projections());
    let files = projections.map(|it| [&it.config_map, &it.secret].map(|it| it.as_ref().map(|it| &*it.name)));
    let pulls = pod.spec.image_pull_secrets.iter().map(|secret| [None, Some(&*secret.name)]);
    let named =
        variables.chain(files).chain(pulls).flat_map(|names| [Sort::ConfigMap, Sort::Secret].into_iter().zip(names));
    named.filter_map(|(sort, name)| Some((sort, name.filter(|name| !name.is_empty())?))).collect()
}

pub struct Library {
    config_maps: Shelf<ConfigMap>,
    secrets: Shelf<Secret>,
    services: Shelf<Service>,
    runtime_classes: Shelf<RuntimeClass>,
    claims: Shelf<Claim>,
    volumes: Shelf<Volume>,
    nodes: Shelf<Node>,
}

impl Library {
    pub fn new(control: &Runtime, queue: &Queue<PodId>) -> Self {
        Self {
            config_maps: Shelf::new(control, queue),
            secrets: Shelf::new(control, queue),
            services: Shelf::new(control, queue),
            runtime_classes: Shelf::new(control, queue),
            claims: Shelf::new(control, queue),
            volumes: Shelf::new(control, queue),
            nodes: Shelf::new(control, queue),
        }
    }

    /// Opens the watches that `pod` needs, or with no pod lets go of them. Their first answers bring another pass.
    pub fn look_up(&self, id: &PodId, pod: Option<&Pod>) -> Option<Objects> {
        let Some(pod) = pod else {
            self.config_maps.release(id);
            self.secrets.release(id);
            self.services.release(id);
            self.runtime_classes.release(id);
            self.claims.release(id);
            self.volumes.release(id);
            self.nodes.release(id);
            return None;
        };
        let (mut objects, mut is_complete) = (Objects::default(), true);
        for (sort, name) in references(pod) {
            let key = Key::new(&id.namespace, name);
            let data = match sort {
                Sort::ConfigMap => self.config_maps.read(key, id, &mut is_complete).pop().map(|it| it.all_data()),
                Sort::Secret => self.secrets.read(key, id, &mut is_complete).pop().map(|it| it.data.clone()),
            };
            objects.data.extend(data.map(|data| ((sort, name.into()), data)));
        }
        objects.services = self.services.read(Key::new("default", "kubernetes"), id, &mut is_complete);
        if pod.spec.enable_service_links != Some(false) {
            objects.services.extend(self.services.read(Key::new(&id.namespace, ""), id, &mut is_complete));
        }
        if let Some(name) = &pod.spec.runtime_class_name {
            let class = self.runtime_classes.read(Key::cluster_wide(name), id, &mut is_complete).pop();
            objects.runtime_handler = class.map(|class| class.handler.clone());
        }
        for name in pod.spec.mounted_volumes().filter_map(|volume| volume.claim(&id.name)) {
            let Some(claim) = self.claims.read(Key::new(&id.namespace, &name), id, &mut is_complete).pop() else {
                continue;
            };
            let volume = claim.spec.volume_name.as_deref().map(Key::cluster_wide);
            let volume = volume.and_then(|key| self.volumes.read(key, id, &mut is_complete).pop());
            objects.claims.insert(name, Binding { claim, volume });
            objects.node = self.nodes.read(Key::cluster_wide(&pod.spec.node_name), id, &mut is_complete).pop();
        }
        (is_complete || pod.is_static()).then_some(objects)
    }
}

/// The watches of one kind. A key with no name stands for a whole namespace.
struct Shelf<T> {
    control: Runtime,
    queue: Queue<PodId>,
    watches: Mutex<BTreeMap<Key, (Lookout<T>, Readers)>>,
}

type Readers = Arc<Mutex<BTreeSet<PodId>>>;

impl<T: Object> Shelf<T> {
    fn new(control: &Runtime, queue: &Queue<PodId>) -> Self {
        Self { control: control.clone(), queue: queue.clone(), watches: Mutex::default() }
    }

    fn read(&self, key: Key, reader: &PodId, is_complete: &mut bool) -> Vec<Arc<T>> {
        let mut watches = self.watches.lock();
        let (lookout, readers) = watches.entry(key).or_insert_with_key(|key| self.open(key));
        readers.lock().insert(reader.clone());
        *is_complete &= lookout.is_filled();
        lookout.cache.all()
    }

    fn open(&self, key: &Key) -> (Lookout<T>, Readers) {
        let (queue, readers) = (self.queue.clone(), Readers::default());
        let told = readers.clone();
        let tell = move || {
            for pod in told.lock().iter() {
                queue.mark(pod.clone(), || Cause::other("there is news of an object that the pod refers to"));
            }
        };
        let lookout = self.control.look_out(key, tell.clone());
        // Services only shape the environment of containers that are yet to come.
        if T::KIND != Kind::SERVICE {
            lookout.cache.on_change(move |_| tell());
        }
        (lookout, readers)
    }

    fn release(&self, reader: &PodId) {
        self.watches.lock().retain(|_, (_, readers)| {
            let mut readers = readers.lock();
            readers.remove(reader);
            !readers.is_empty()
        });
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ConfigMap {
    metadata: Meta,
    #[serde(deserialize_with = "plain")]
    data: Data,
    #[serde(deserialize_with = "base64")]
    binary_data: Data,
}
object!(ConfigMap, Kind::CONFIG_MAP);

impl ConfigMap {
    fn all_data(&self) -> Data {
        self.data.clone().into_iter().chain(self.binary_data.clone()).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Secret {
    metadata: Meta,
    #[serde(deserialize_with = "base64")]
    data: Data,
}
object!(Secret, Kind::SECRET);

fn plain<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Data, D::Error> {
    let texts = BTreeMap::<String, String>::deserialize(deserializer)?;
    Ok(texts.into_iter().map(|(key, text)| (key, text.into())).collect())
}

fn base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Data, D::Error> {
    let decode = |text| BASE64_STANDARD.decode(text).map_err(|_| de::Error::custom("a value is not base64"));
    plain(deserializer)?.into_iter().map(|(key, text)| Ok((key, decode(text)?.into()))).collect()
}

#[derive(Deserialize)]
struct RuntimeClass {
    metadata: Meta,
    handler: String,
}
object!(RuntimeClass, Kind::RUNTIME_CLASS);
