//! The TLS settings of outgoing connections.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::{BuilderVerifierExt as _, Verifier};

/// Trusts no certificate, so every `https` request fails.
pub(super) static NO_ROOTS: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| {
    let trusting_none = builder().with_root_certificates(RootCertStore::empty());
    Arc::new(trusting_none.with_no_client_auth())
});

/// Trusts the system's root certificates. Loading them takes longer than all of start-up, so it is
/// left to the first `https` connection.
pub(super) static SYSTEM_ROOTS: LazyLock<Arc<ClientConfig>> =
    LazyLock::new(|| match builder().with_platform_verifier() {
        Ok(verifying) => Arc::new(verifying.with_no_client_auth()),
        Err(error) => {
            tracing::warn!(
                "https will fail, since the system's root certificates cannot be loaded: {error}"
            );
            NO_ROOTS.clone()
        }
    });

/// Returns a config that trusts the certificates in `pem`, as well as the system's.
pub(super) fn trusting(pem: &str) -> Result<Arc<ClientConfig>, String> {
    let roots: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| format!("it is not PEM: {error}"))?;
    if roots.is_empty() {
        return Err("it has no block that starts with `-----BEGIN CERTIFICATE-----`".into());
    }

    let tls = builder();
    let verifier = Verifier::new_with_extra_roots(roots, tls.crypto_provider().clone())
        .map_err(|error| error.to_string())?;
    // `dangerous` is rustls's way to any verifier but its own. This one makes all the checks.
    let verifying = tls
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(verifying.with_no_client_auth()))
}

/// Starts a config that names its own crypto provider, which leaves the process-wide provider for
/// the program to choose.
#[allow(deprecated, reason = "the other provider needs cmake to build")]
fn builder() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
}
