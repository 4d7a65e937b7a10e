//! Renews a joined node's certificates when two thirds of their life have passed.

use std::time::{Duration, SystemTime};

use skiff_control::api::Api;
use skiff_control::certificates::{Purpose, obtain};
use skiff_pki::Credentials;

use crate::Options;

/// A timer stands still while a laptop sleeps, so the clock is read again and again.
const BETWEEN_LOOKS: Duration = Duration::from_secs(600);

/// Returns when it has renewed any.
pub async fn once_due(api: &Api, Options { pki_dir, node_name, address, .. }: &Options) {
    let is_due = |purpose: &Purpose| {
        let time = Credentials::load(pki_dir, purpose.file()).ok().and_then(|held| held.renewal_time());
        time.is_some_and(|time| time <= SystemTime::now())
    };
    let mut has_renewed = false;
    loop {
        for purpose in [Purpose::Client, Purpose::Server(*address)].into_iter().filter(is_due) {
            match obtain(api, pki_dir, node_name, purpose).await {
                // If our clock is months ahead, the new one is due as well, and starting over would never end.
                Ok(()) => has_renewed |= !is_due(&purpose),
                Err(error) => tracing::warn!("cannot renew {}.crt: {error}", purpose.file()),
            }
        }
        if has_renewed {
            return;
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}
