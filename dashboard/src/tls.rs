//! A certificate to serve HTTPS with.

use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate chain and its private key.
#[derive(Debug, Clone)]
pub struct Tls(pub(crate) Arc<ServerConfig>);

impl Tls {
    /// Reads two PEM files. The error is a message.
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, String> {
        let unusable = |path: &Path, what: &str, error| match error {
            pem::Error::Io(error) => format!("{} cannot be read: {error}", path.display()),
            _ => format!("{} holds no {what} in PEM form", path.display()),
        };
        let chain = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|all| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) })
            .map_err(|error| unusable(certificate, "certificate", error))?;
        let private = PrivateKeyDer::from_pem_file(key)
            .map_err(|error| unusable(key, "unencrypted private key", error))?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum exchange, and is far lighter to build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, private));
        let (certificate, key) = (certificate.display(), key.display());
        let config =
            config.map_err(|error| format!("{certificate} cannot be used with {key}: {error}"))?;
        Ok(Self(Arc::new(config)))
    }
}
