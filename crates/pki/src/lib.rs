//! Certificates, identities and the TLS that checks them.
