//! `token`: inviting other machines. While a token is good, the API server can be reached at one address of this one.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use jiff::{SignedDuration, Timestamp};
use ring::rand::SystemRandom;
use serde::Deserialize;
use serde_json::{Value, json};
use skiff_control::api::{Api, JSON, query};
use skiff_model::{Key, Kind, whole_second};

use crate::cluster::Name;
use crate::running::{Running, refuse_if_joined};
use crate::settings::{Door, Place};
use crate::{block_on, problem, unknown};

const NAMESPACE: &str = "kube-system";
const TYPE: &str = "bootstrap.kubernetes.io/token";
const PREFIX: &str = "bootstrap-token-";

pub struct Token {
    pub id: String,
    /// `None` for one that somebody wrote by hand to last.
    pub expires: Option<Timestamp>,
}

/// Gives the command by which another machine joins.
pub fn create(name: &Name, life: SignedDuration, address: Option<Ipv4Addr>) -> Result<String> {
    let mut running = Running::lock(name)?;
    refuse_if_joined(&running.settings)?;
    if running.settings.place != Place::Hub {
        return Err(problem(
            format!("the cluster {name} has no network to join"),
            "make one with a real node: `sudo skiff up --nodes 1`",
        ));
    }
    let known = running.settings.door.map(|door| door.address).filter(|&it| address_toward(it).ok() == Some(it));
    // An address that is kept for examples, and so is wherever the default route leads.
    let address = address.or(known).or_else(|| address_toward(Ipv4Addr::new(192, 0, 2, 1)).ok());
    let address = address.filter(|it| !it.is_loopback() && !it.is_unspecified()).ok_or_else(|| {
        problem(
            "cannot tell where other machines reach this one",
            "give --address one of its addresses on their network, and not on the loopback",
        )
    })?;
    let expires = whole_second(Timestamp::now().checked_add(life).context("that is too long")?);
    let (id, secret) = (random_word::<6>()?, random_word::<16>()?);
    let data = json!({"token-id": id, "token-secret": secret, "expiration": expires, "usage-bootstrap-authentication": "true"});
    let object = json!({"metadata": {"name": format!("{PREFIX}{id}")}, "type": TYPE, "stringData": data});

    block_on(async {
        let api = running.api().await?;
        let others = good_ones(&api).await?;
        let until = others.iter().filter_map(|token| token.expires).fold(expires, Ord::max);
        running.change(|settings| settings.door = Some(Door { address, until })).await?;
        Ok(api.write(Method::POST, &Kind::SECRET.collection_path(NAMESPACE), &object).await?)
    })?;
    let hash = skiff_pki::pinning::hash(&std::fs::read_to_string(running.cluster.at("pki/ca.crt"))?);
    let (port, hash) = (running.settings.port, hash.context("the cluster's ca.crt is damaged")?);
    Ok(format!("sudo {} {address}:{port} --token {id}.{secret} --ca-hash {hash}", name.command("join")))
}

pub fn list(name: &Name) -> Result<Vec<Token>> {
    let running = Running::lock(name)?;
    refuse_if_joined(&running.settings)?;
    block_on(async { good_ones(&running.api().await?).await })
}

/// `token` is a whole one, or the part before the dot. The machines that have joined by it stay.
pub fn remove(name: &Name, token: &str) -> Result<()> {
    let (mut running, id) = (Running::lock(name)?, token.split('.').next().unwrap_or_default());
    refuse_if_joined(&running.settings)?;
    block_on(async {
        let api = running.api().await?;
        let tokens = good_ones(&api).await?;
        if tokens.iter().all(|token| token.id != id) {
            return Err(unknown("token", id, tokens.iter().map(|token| &*token.id)));
        }
        delete(&api, id).await?;
        let until = tokens.iter().filter(|token| token.id != id).filter_map(|token| token.expires).max();
        running
            .change(|settings| settings.door.iter_mut().for_each(|door| door.until = until.unwrap_or_default()))
            .await
    })
}

/// Deletes those that have expired.
async fn good_ones(api: &Api) -> Result<Vec<Token>> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Value>,
    }
    let path =
        format!("{}?{}", Kind::SECRET.collection_path(NAMESPACE), query(&[("fieldSelector", &format!("type={TYPE}"))]));
    let mut good = Vec::new();
    for secret in api.get::<List>(&path, JSON).await?.items {
        let Some(id) = secret["metadata"]["name"].as_str().and_then(|name| name.strip_prefix(PREFIX)) else { continue };
        let expires = secret["data"]["expiration"]
            .as_str()
            .and_then(|it| String::from_utf8(BASE64_STANDARD.decode(it).ok()?).ok());
        match expires.and_then(|text| text.parse().ok()) {
            Some(time) if time <= Timestamp::now() => delete(api, id).await?,
            expires => good.push(Token { id: id.into(), expires }),
        }
    }
    Ok(good)
}

async fn delete(api: &Api, id: &str) -> Result<()> {
    let path = Kind::SECRET.path(&Key::new(NAMESPACE, &format!("{PREFIX}{id}")));
    Ok(api.write(Method::DELETE, &path, &json!({})).await.map(drop)?)
}

/// Five bits to each character, from the alphabet that bootstrap tokens have.
fn random_word<const LENGTH: usize>() -> Result<String> {
    let bytes: [u8; LENGTH] =
        ring::rand::generate(&SystemRandom::new()).map_err(|_| anyhow!("there is no randomness"))?.expose();
    Ok(bytes.iter().filter_map(|byte| char::from_digit(u32::from(byte % 32), 32)).collect())
}

/// The address from which this machine would call another. Nothing is sent.
pub(crate) fn address_toward(other: Ipv4Addr) -> Result<Ipv4Addr> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect((other, 1)).with_context(|| format!("this machine has no route to {other}"))?;
    let IpAddr::V4(address) = socket.local_addr()?.ip() else { anyhow::bail!("it is not reached by IPv4") };
    Ok(address)
}
