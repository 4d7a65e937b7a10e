//! The step *convert*: between the version in which an object is stored, and the one that the client speaks.

use serde_json::Value;
use skiff_store::Object;

use super::Call;
use crate::status::Result;

impl Call<'_> {
    pub(super) async fn load(&self, stored: &Object) -> Result<Value> {
        Ok(self.target.kind.load(stored))
    }

    pub(super) async fn stored_form(&self, object: Value) -> Result<Vec<u8>> {
        Ok(self.target.kind.to_stored(object))
    }
}
