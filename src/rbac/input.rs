//! Reads the profiles and logs that a check is given.

use std::io::{BufReader, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::log::{AuditedRequests, Log};
use crate::authz::Profile;
use crate::manifest::{self, Manifests};
use crate::rbac::error::Error;

/// What a PROFILE argument turned out to be.
pub enum ProfileInput {
    Profile(Profile),
    /// Roles and bindings. The namespace of those that name none is decided later.
    Manifest {
        name: String,
        files: Manifests,
    },
}

/// A built-in name, a profile file, or a file or folder of manifests.
pub fn read_profile(path: &Path) -> Result<ProfileInput, Error> {
    static KIND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(^[ -]*|[{,]\s*)"?(kind|apiVersion)"?\s*:"#).expect("a valid pattern")
    });
    let name = name_of(path);
    if let Some(profile) = Profile::builtin(&name) {
        return Ok(ProfileInput::Profile(profile));
    }
    if path.is_dir() {
        let files = Manifests::read(&manifest::expand(&[path.into()], true)?, "default")?;
        return Ok(ProfileInput::Manifest { name, files });
    }
    let text = match manifest::whole_text(path) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Err(Error::NoSuchProfile(name));
        }
        Err(source) => return Err(Error::Unreadable { name, source }),
    };
    if KIND.is_match(&text) && !text.lines().any(|line| line.starts_with("needs:")) {
        let files = Manifests::from_text(&name, &text, "default")?;
        return Ok(ProfileInput::Manifest { name, files });
    }
    Profile::parse(&text)
        .map(ProfileInput::Profile)
        .map_err(|source| Error::InvalidProfile { name, source })
}

/// The denials in all these logs. `None` if no path is given.
pub fn read_logs(paths: &[PathBuf]) -> Result<Option<Log>, Error> {
    let mut log = Log::default();
    for path in paths {
        manifest::text_of_any_size(path)
            .and_then(|mut text| log.read(&mut text))
            .map_err(|source| Error::Unreadable { name: name_of(path), source })?;
    }
    Ok((!paths.is_empty()).then_some(log))
}

/// What `user` did, or without one the logs' only user. `None` if no path is given.
pub fn read_audit_logs(
    paths: &[PathBuf],
    user: Option<String>,
) -> Result<Option<AuditedRequests>, Error> {
    let mut audited = AuditedRequests::new(user);
    for path in paths {
        let read = manifest::text_of_any_size(path)
            .map_err(Into::into)
            .and_then(|text| audited.read(BufReader::with_capacity(1 << 16, text)));
        read.map_err(|source| Error::AuditLog { name: name_of(path), source })?;
    }
    Ok((!paths.is_empty()).then_some(audited))
}

fn name_of(path: &Path) -> String {
    if path.as_os_str() == "-" { "stdin".into() } else { path.display().to_string() }
}
