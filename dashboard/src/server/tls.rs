//! A certificate to serve HTTPS with.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// A certificate chain and its private key.
#[derive(Debug, Clone)]
pub struct Tls(pub(crate) Arc<ServerConfig>);

/// Why a certificate and a key cannot be served with.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file could not be read.
    #[error("{0} cannot be read: {1}")]
    Unreadable(PathBuf, std::io::Error),
    /// A file does not hold what it should.
    #[error("{0} holds no {1} in PEM form")]
    NotPem(PathBuf, &'static str),
    /// The key is not the certificate's, or is of a kind that is not supported.
    #[error("{0} cannot be used with {1}: {2}")]
    Unusable(PathBuf, PathBuf, rustls::Error),
}

impl Tls {
    /// Reads two PEM files.
    pub fn read(certificate: &Path, key: &Path) -> Result<Self, TlsError> {
        let unusable = |path: &Path, what, error| match error {
            pem::Error::Io(error) => TlsError::Unreadable(path.into(), error),
            _ => TlsError::NotPem(path.into(), what),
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
        let config =
            config.map_err(|error| TlsError::Unusable(certificate.into(), key.into(), error))?;
        Ok(Self(Arc::new(config)))
    }
}
