//! A token or a client certificate, and when it expires.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use kube::config::AuthInfo;
use serde::Deserialize;

/// An `ExecCredential`'s status. It has no `Debug`, so that it cannot be printed.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

impl Credential {
    pub(super) fn of_token(token: String) -> Self {
        Self { token: Some(token), ..Self::default() }
    }

    fn token(&self) -> Option<&str> {
        filled(&self.token).map(str::trim)
    }

    fn key_pair(&self) -> Option<(&str, &str)> {
        filled(&self.client_certificate_data).zip(filled(&self.client_key_data))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.token().is_none() && self.key_pair().is_none()
    }

    /// Plugins state "never" as the end of the year 9999, which is past a timestamp's range.
    pub(super) fn has_expired(&self) -> bool {
        let expiry = self.expiration_timestamp.as_ref().and_then(|text| text.parse().ok());
        expiry.is_some_and(|expiry: Timestamp| expiry <= Timestamp::now())
    }

    pub(super) fn put_in(&self, user: &mut AuthInfo) {
        user.token = self.token().map(Into::into);
        if let Some((certificate, key)) = self.key_pair() {
            user.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
            user.client_key_data = Some(BASE64_STANDARD.encode(key).into());
        }
    }
}
