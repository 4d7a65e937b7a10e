//! The step *allocate*: addresses and node ports, which no two objects may share.
//!
//! Each value in use has a claim in the store, so that compare-and-swap settles who gets it. A claim is made before
//! its object is written, and dropped after the object lets go. One that a crash leaves behind is taken over by the
//! next to want the value, so nothing ever needs repair.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;

use serde_json::{Value, json};
use skiff_model::{Timestamp, after};
use skiff_store::{Error, Key, Object, Revision};

use super::Call;
use super::bootstrap::is_reserved;
use crate::kinds::{items, spell, text};
use crate::status::{Result, Status};
use crate::validation::Problem;

const NODE_PORTS: RangeInclusive<u32> = 30_000..=32_767;
/// The first values of a pool are handed out last, so that people can ask for them by name.
const KEPT_BACK: u32 = 86;
/// No write takes this long between making a claim and storing its object.
const IN_FLIGHT_SECONDS: i64 = 60;

/// A field that holds a value from a pool, or is to get one.
pub struct Slot {
    pub pool: Pool,
    /// A JSON pointer to the object that has the field.
    pub parent: String,
    pub field: &'static str,
    /// A list beside the field that repeats its value.
    pub list: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Pool {
    Addresses,
    NodePorts,
}

/// Claims that a write may leave unused, each with the revision at which it was ours.
pub type Claims = BTreeMap<Key, Revision>;

impl Call<'_> {
    /// The claims of an object that is about to change.
    pub(super) fn claims_of(&self, object: &Value) -> Claims {
        self.held_by(object).filter_map(|key| Some((key.clone(), self.server.store.get(&key)?.revision))).collect()
    }

    /// Fills the empty slots of `new`, and claims every value that is not among `claims`.
    pub(super) async fn allocate(&self, new: &mut Value, claims: &mut Claims, dry_run: bool) -> Result<()> {
        let holder = self.target.key(text(&new["metadata"]["name"]));
        let mut slots = (self.target.kind.rules.slots)(new);
        if !slots.is_empty() {
            self.keep_off_own_addresses(new)?;
        }
        // Values that were asked for come first, or a free choice might take one.
        slots.sort_by_key(|slot| slot.value(new).is_none());
        for slot in slots {
            let range = self.range(slot.pool);
            let refuse = |why: &str| Err(self.refusal(new, slot.path(), slot.value(new).unwrap_or(&Value::Null), why));
            if let Some(asked) = slot.value(new) {
                if claims.contains_key(&claim_key(asked)) {
                } else if !slot.pool.number(asked).is_some_and(|number| range.contains(&number)) {
                    let [first, last] = [range.start(), range.end()].map(|&end| spelled(&slot.pool.value(end)));
                    return refuse(&format!(
                        "provided {} is not in the valid range, which is {first}-{last}",
                        slot.pool.noun()
                    ));
                } else if !self.claim(asked, &holder, claims, dry_run).await? {
                    return refuse(&format!("provided {} is already allocated", slot.pool.noun()));
                }
                continue;
            }
            let mut candidates = self.in_order_of_choice(range).map(|number| slot.pool.value(number));
            let chosen = loop {
                let Some(value) = candidates.next() else { return refuse("the range is full") };
                if !claims.contains_key(&claim_key(&value)) && self.claim(&value, &holder, claims, dry_run).await? {
                    break value;
                }
            };
            slot.fill(new, chosen);
        }
        Ok(())
    }

    /// An external address is claimed from no pool. At one of these, it could cut nodes off from the API or from DNS.
    fn keep_off_own_addresses(&self, object: &Value) -> Result<()> {
        let is_own = |address: Ipv4Addr| {
            self.server.service_addresses.contains(&address)
                || self.server.advertised.is_some_and(|own| *own.ip() == address)
        };
        let Some(taken) = items(&object["spec"]["externalIPs"]).iter().find(|it| text(it).parse().is_ok_and(is_own))
        else {
            return Ok(());
        };
        Err(self.refusal(
            object,
            "spec.externalIPs".into(),
            taken,
            "it is the API server's address, or among those of Services",
        ))
    }

    /// Drops those of `claims` that the object, as it is now stored, doesn't use.
    pub(super) async fn release(&self, holder: &Key, mut claims: Claims) {
        if let Some(stored) = self.server.store.get(holder).filter(|_| !claims.is_empty()) {
            self.held_by(&self.target.kind.load(&stored)).for_each(|key| _ = claims.remove(&key));
        }
        // A claim that cannot be removed has been taken over, or will be.
        futures::future::join_all(claims.into_iter().map(|(key, revision)| self.server.store.remove(key, revision)))
            .await;
    }

    /// Whether the value was free.
    async fn claim(&self, value: &Value, holder: &Key, claims: &mut Claims, dry_run: bool) -> Result<bool> {
        let key = claim_key(value);
        let existing = self.server.store.get(&key);
        if existing.as_ref().is_some_and(|claim| !self.is_abandoned(claim)) || is_reserved(self.server, value, holder) {
            return Ok(false);
        }
        let claim = json!({"metadata": {"name": key.name()}, "holder": holder, "since": spell(self.now)});
        if !dry_run {
            match self
                .server
                .store
                .put(key.clone(), existing.map(|claim| claim.revision), skiff_store::Encoded::of(&claim))
                .await
            {
                Err(Error::Conflict) => return Ok(false),
                stored => claims.insert(key, stored?.revision),
            };
        }
        Ok(true)
    }

    fn is_abandoned(&self, claim: &Object) -> bool {
        #[derive(serde::Deserialize)]
        struct Claim {
            holder: Key,
            since: Timestamp,
        }
        let Ok(Claim { holder, since }) = claim.decode() else { return false };
        let is_in_flight = claim.revision > self.server.revision_at_start && self.now < after(since, IN_FLIGHT_SECONDS);
        let uses_it = |stored: &Object| self.held_by(&self.target.kind.load(stored)).any(|key| key == claim.key);
        !is_in_flight && !self.server.store.get(&holder).is_some_and(|stored| uses_it(&stored))
    }

    fn held_by(&self, object: &Value) -> impl Iterator<Item = Key> {
        (self.target.kind.rules.slots)(object).into_iter().filter_map(|slot| slot.value(object).map(claim_key))
    }

    fn range(&self, pool: Pool) -> RangeInclusive<u32> {
        let block = self.server.service_addresses;
        match pool {
            Pool::Addresses => {
                block.network().to_bits().saturating_add(1)..=block.broadcast().to_bits().saturating_sub(1)
            }
            Pool::NodePorts => NODE_PORTS,
        }
    }

    /// From a random place, so that a value which was just given up is not handed out again at once.
    fn in_order_of_choice(&self, range: RangeInclusive<u32>) -> impl Iterator<Item = u32> + use<> {
        let (first, last) = range.into_inner();
        let open = first.saturating_add(KEPT_BACK).min(last);
        let start = open + (self.server.random.u64() % u64::from(last - open + 1)) as u32;
        (start..=last).chain(open..start).chain((first..open).rev())
    }

    fn refusal(&self, object: &Value, field: String, value: &Value, why: &str) -> Status {
        let problem = Problem { reason: "FieldValueInvalid", field, message: format!("Invalid value: {value}: {why}") };
        Status::invalid(&self.target.kind.group, &self.target.kind.name, text(&object["metadata"]["name"]), &[problem])
    }
}

impl Slot {
    fn path(&self) -> String {
        let step = |step: &str| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
        let path: String = self.parent.split('/').skip(1).chain([self.list.unwrap_or(self.field)]).map(step).collect();
        path[1..].into()
    }

    fn value<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        object.pointer(&self.parent)?.get(self.field)
    }

    fn fill(&self, object: &mut Value, value: Value) {
        let Some(parent) = object.pointer_mut(&self.parent) else { return };
        if let Some(list) = self.list {
            parent[list] = json!([value]);
        }
        parent[self.field] = value;
    }
}

impl Pool {
    fn value(self, number: u32) -> Value {
        match self {
            Pool::Addresses => Ipv4Addr::from_bits(number).to_string().into(),
            Pool::NodePorts => number.into(),
        }
    }

    fn number(self, value: &Value) -> Option<u32> {
        match self {
            Pool::Addresses => value.as_str()?.parse().ok().map(Ipv4Addr::to_bits),
            Pool::NodePorts => value.as_u64()?.try_into().ok(),
        }
    }

    fn noun(self) -> &'static str {
        if matches!(self, Pool::Addresses) { "IP" } else { "port" }
    }
}

fn claim_key(value: &Value) -> Key {
    Key::new("claims", "", &spelled(value))
}

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
