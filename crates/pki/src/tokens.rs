//! Signed tokens: JSON Web Tokens under ES256, with the public key as OpenID clients want it.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, UnparsedPublicKey,
};
use serde_json::{Value, json};

use crate::Error;
use crate::authority::{new_key, write_private};

pub struct Signer {
    key: EcdsaKeyPair,
    /// Every token starts with this, so no other algorithm or key is ever considered.
    header: String,
    key_id: String,
}

impl Signer {
    /// Reads `tokens.key` from the folder, making it first if there is none.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let path = folder.join("tokens.key");
        if !path.exists() {
            write_private(&path, &new_key()?.serialize_pem())?;
        }
        let pem = std::fs::read_to_string(&path).map_err(Error::reading(&path))?;
        Self::new(&rcgen::KeyPair::from_pem(&pem).map_err(Error::reading(&path))?)
    }

    /// With a key that is kept nowhere.
    pub fn generate() -> Result<Self, Error> {
        Self::new(&new_key()?)
    }

    fn new(key: &rcgen::KeyPair) -> Result<Self, Error> {
        let key =
            EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, key.serialized_der(), &SystemRandom::new());
        let key = key.map_err(|_| rcgen::Error::CouldNotParseKeyPair)?;
        let key_id = encode(digest(&SHA256, key.public_key().as_ref()));
        Ok(Self { header: encode(json!({"alg": "ES256", "kid": key_id}).to_string()), key, key_id })
    }

    pub fn sign(&self, claims: &Value) -> Result<String, Error> {
        let signed = format!("{}.{}", self.header, encode(claims.to_string()));
        let signature =
            self.key.sign(&SystemRandom::new(), signed.as_bytes()).map_err(|_| rcgen::Error::RingUnspecified)?;
        Ok(format!("{signed}.{}", encode(signature)))
    }

    /// The claims, if this key signed them. Whether they still hold is for the caller to judge.
    pub fn verify(&self, token: &str) -> Option<Value> {
        let (signed, signature) = token.rsplit_once('.')?;
        let claims = signed.strip_prefix(&self.header)?.strip_prefix('.')?;
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, self.key.public_key());
        key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()
    }

    /// A JSON Web Key Set.
    pub fn public_keys(&self) -> Value {
        // An uncompressed point: the byte 4, and then the two coordinates.
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let key = json!({"use": "sig", "kty": "EC", "crv": "P-256", "alg": "ES256", "kid": self.key_id, "x": encode(x), "y": encode(y)});
        json!({"keys": [key]})
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_verifies_under_its_own_key_alone_and_only_unchanged() {
        let folder = tempfile::tempdir().unwrap();
        let token = Signer::open(folder.path()).unwrap().sign(&json!({"sub": "a"})).unwrap();
        let reopened = Signer::open(folder.path()).unwrap();
        assert_eq!(reopened.verify(&token), Some(json!({"sub": "a"})));
        assert_eq!(reopened.verify(&token.replace(&encode(r#"{"sub":"a"}"#), &encode(r#"{"sub":"b"}"#))), None);
        assert_eq!(Signer::generate().unwrap().verify(&token), None);
    }
}
