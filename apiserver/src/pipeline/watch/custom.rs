//! What a watch of a custom kind does besides: it converts objects, and ends when the kind is no longer what it was.

use std::sync::Arc;

use bytes::Bytes;
use skiff_store::{EventKind, FieldTest, Notice, Selection, Start, Watch};

use super::Stream;
use crate::ApiServer;
use crate::custom::DEFINITIONS;
use crate::kinds::Kind;
use crate::pipeline::convert::{convert, late_tests};
use crate::status::Result;

pub struct CustomWatch {
    definition: Watch,
    late: Option<Selection>,
}

impl CustomWatch {
    /// `None` for a built-in kind.
    pub fn open(server: &ApiServer, kind: &Kind, selection: &mut Selection) -> Result<Option<Box<CustomWatch>>> {
        if kind.custom.is_none() {
            return Ok(None);
        }
        let name = FieldTest { pointer: "/metadata/name".into(), unset: "", value: kind.resource(), equal: true };
        let definition = Selection { collection: DEFINITIONS.into(), fields: vec![name], ..Selection::default() };
        let definition = server.store.watch(definition, Start::Now)?;
        // It may have changed since this request was routed. The bookmark makes us look.
        definition.bookmarker().request();
        Ok(Some(Box::new(CustomWatch { definition, late: late_tests(kind, selection) })))
    }

    /// Safe to cancel.
    pub async fn redefined(&mut self, server: &ApiServer, kind: &Arc<Kind>) {
        let is_served = || {
            server
                .kinds
                .snapshot()
                .find(&kind.group, &kind.version, &kind.plural)
                .is_some_and(|it| Arc::ptr_eq(it, kind))
        };
        while self.definition.next().await.is_some() && is_served() {}
    }

    pub async fn frames(&self, stream: &Stream, notices: &[Notice]) -> Result<Vec<Bytes>> {
        // With late tests, only both states together tell whether a change takes an object in or out.
        let needs_before = |kind: EventKind| self.late.is_some() && kind == EventKind::Modified;
        let mut shown = Vec::new();
        for notice in notices {
            if let Notice::Event(event) = notice {
                shown.push(event.object.clone());
                shown.extend(event.before().filter(|_| needs_before(event.kind)).cloned());
            }
        }
        if self.late.is_some() || !stream.format.is_metadata_only() {
            convert(&stream.server, &stream.kind, &mut shown).await?;
        }
        let mut shown = shown.into_iter();
        let frame = |notice: &Notice| {
            let Notice::Event(event) = notice else { return stream.frame(notice) };
            let object = shown.next()?;
            let before = if needs_before(event.kind) { shown.next() } else { None };
            let is_selected = |object: &_| self.late.as_ref().is_none_or(|late| late.matches(object));
            match (before.as_ref().map(|before| is_selected(before)), is_selected(&object)) {
                (Some(true), false) => Some(stream.event(EventKind::Deleted, &before?.at(object.revision))),
                (_, false) => None,
                (Some(false), true) => Some(stream.event(EventKind::Added, &object)),
                _ if Arc::ptr_eq(&object, &event.object) => stream.frame(notice),
                _ => Some(stream.event(event.kind, &object)),
            }
        };
        Ok(notices.iter().filter_map(frame).collect())
    }
}
