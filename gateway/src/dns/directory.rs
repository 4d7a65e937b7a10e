//! What names are looked up in: Services and their endpoints, by name and by address.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use parking_lot::Mutex;
use skiff_control::{Cache, Runtime};
use skiff_model::endpoints::{Endpoint, EndpointSlice};
use skiff_model::service::Service;
use skiff_model::{Key, Object};

/// The zone asks no more than this, so its tests need no cluster.
pub trait Lookup {
    fn service(&self, key: &Key) -> Option<Arc<Service>>;
    fn slices(&self, service: &Key) -> Vec<Arc<EndpointSlice>>;
    fn has_services(&self, namespace: &str) -> bool;
    /// The Services that have this address as their own, or among their endpoints.
    fn services_at(&self, address: Ipv4Addr) -> BTreeSet<Key>;
}

pub struct Directory {
    services: Cache<Service>,
    slices: Cache<EndpointSlice>,
    by_address: Index,
}

/// An address, the Service, and the UID of the object that says so.
type Index = Arc<Mutex<BTreeSet<(Ipv4Addr, Key, String)>>>;

impl Directory {
    pub fn new(runtime: &Runtime) -> Directory {
        let directory = Directory { services: runtime.cache(), slices: runtime.cache(), by_address: Index::default() };
        directory.index(&directory.services, |service| {
            Vec::from_iter(service.address().map(|address| (address, service.metadata.key())))
        });
        directory.index(&directory.slices, |slice| {
            slice
                .endpoints
                .iter()
                .filter_map(Endpoint::address)
                .filter_map(|address| Some((address, slice.service()?)))
                .collect()
        });
        directory
    }

    fn index<T: Object>(&self, cache: &Cache<T>, addresses: fn(&T) -> Vec<(Ipv4Addr, Key)>) {
        let index = self.by_address.clone();
        let entries = move |object: &Arc<T>| {
            let uid = object.meta().uid.clone();
            addresses(object).into_iter().map(move |(address, service)| (address, service, uid.clone()))
        };
        cache.on_change(move |change| {
            let mut index = index.lock();
            change.old.iter().flat_map(entries).for_each(|entry| _ = index.remove(&entry));
            index.extend(change.new.iter().flat_map(entries));
        });
    }
}

impl Lookup for Directory {
    fn service(&self, key: &Key) -> Option<Arc<Service>> {
        self.services.get(key)
    }

    fn slices(&self, service: &Key) -> Vec<Arc<EndpointSlice>> {
        self.slices.matching(&service.namespace, &EndpointSlice::of(&service.name))
    }

    fn has_services(&self, namespace: &str) -> bool {
        !self.services.in_namespace(namespace).is_empty()
    }

    fn services_at(&self, address: Ipv4Addr) -> BTreeSet<Key> {
        let index = self.by_address.lock();
        let from_here = index.range((address, Key::default(), String::new())..);
        from_here.take_while(|(other, ..)| *other == address).map(|(_, service, _)| service.clone()).collect()
    }
}
