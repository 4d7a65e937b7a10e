//! The step *flow control*, API Priority and Fairness. A FlowSchema sorts each request into a priority level and a
//! flow. Each level has its own seats, so one cannot starve another; within a level the flows take turns.

mod schema;
mod seats;
pub mod standard;

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};
use skiff_store::{Decoded, Mirror};

use self::schema::{FlowSchema, Level};
use self::seats::{Seat, Seats};
use super::{Action, User};
use crate::ApiServer;
use crate::request::Query;
use crate::status::{Result, Status};

pub const GROUP: &str = "flowcontrol.apiserver.k8s.io";
/// A list takes one more seat for so many objects, up to a limit.
const OBJECTS_TO_A_SEAT: usize = 100;
const WIDEST: usize = 10;

pub struct Flows {
    schemas: Mirror<Decoded<FlowSchema>>,
    levels: Mirror<Decoded<Level>>,
    seats: Arc<Seats>,
}

/// A request that has been sorted, and is yet to get its turn. With no schema and level it is not limited.
pub struct Ticket<'a> {
    seats: &'a Arc<Seats>,
    class: Option<(Arc<FlowSchema>, Arc<Level>)>,
    levels: Arc<Decoded<Level>>,
    /// Within the schema.
    flow: String,
    width: usize,
}

impl Default for Flows {
    fn default() -> Self {
        Self {
            schemas: Mirror::new("flowschemas.flowcontrol.apiserver.k8s.io"),
            levels: Mirror::new("prioritylevelconfigurations.flowcontrol.apiserver.k8s.io"),
            seats: Arc::default(),
        }
    }
}

impl Flows {
    pub fn classify(&self, server: &ApiServer, user: &User, action: &Action, query: &Query) -> Ticket<'_> {
        let (schemas, levels) = (self.schemas.read(&server.store), self.levels.read(&server.store));
        // Connections to pods cost this server next to nothing, and may wait long for their answer.
        let is_limited = action.verb == "watch" || !action.is_endless();
        let matching = schemas.all().filter(|schema| is_limited && schema.matches(user, action));
        let sound = matching.filter_map(|schema| Some((schema, levels.all().find(|level| schema.uses(level))?)));
        let class =
            sound.min_by_key(|(schema, _)| schema.precedence()).map(|(schema, level)| (schema.clone(), level.clone()));
        let flow = class.as_ref().map(|(schema, _)| schema.flow(user, action)).unwrap_or_default();
        Ticket { seats: &self.seats, class, levels, flow, width: width(server, action, query) }
    }
}

impl Ticket<'_> {
    pub async fn wait(&self) -> Result<Option<Seat>> {
        let Some((_, level)) = self.class.as_ref().filter(|(_, level)| level.spec.limited.is_some()) else {
            return Ok(None);
        };
        let seat = self.seats.take(&self.levels, &level.metadata.name, &self.flow, self.width).await;
        seat.map(Some).ok_or_else(|| {
            let why =
                format!("Too many requests at the priority level {:?}, please try again later.", level.metadata.name);
            Status::new(429, "TooManyRequests", why).detail("retryAfterSeconds", 1)
        })
    }

    /// Tells the client how it was sorted. UIDs give nothing away to one who may not read those objects.
    pub fn label(&self, headers: &mut HeaderMap) {
        let Some((schema, level)) = &self.class else { return };
        for (name, of) in [
            ("x-kubernetes-pf-flowschema-uid", &schema.metadata),
            ("x-kubernetes-pf-prioritylevel-uid", &level.metadata),
        ] {
            HeaderValue::from_str(&of.uid).into_iter().for_each(|uid| _ = headers.insert(name, uid));
        }
    }
}

fn width(server: &ApiServer, action: &Action, query: &Query) -> usize {
    if action.verb != "list" || !action.name.is_empty() {
        return 1;
    }
    let kinds = server.kinds.snapshot();
    let stored =
        kinds.find(action.group, action.version, action.resource).map_or(0, |it| server.store.count(&it.collection));
    let limit = query.number("limit").ok().flatten().filter(|limit| *limit > 0).unwrap_or(usize::MAX);
    WIDEST.min(1 + stored.min(limit) / OBJECTS_TO_A_SEAT)
}
