//! The kuberc's policy on credential plugins, which keeps a kubeconfig from running any program.

use std::path::{Path, PathBuf};
use std::{env, io};

use serde::Deserialize;

use super::ConnectError;
use crate::manifest;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Preference {
    credential_plugin_policy: Option<String>,
    credential_plugin_allowlist: Option<Vec<Entry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    command: Option<String>,
    /// What kubectl 1.35 calls `command`.
    name: Option<String>,
}

/// Fails unless the kuberc lets this program run. `given` is the file of `--kuberc`.
pub(super) fn permit(given: Option<&Path>, program: &str) -> Result<(), ConnectError> {
    let from_environment = env::var_os("KUBERC").filter(|value| !value.is_empty());
    let named = match (given, from_environment) {
        (Some(path), _) => Some(path.to_owned()),
        (None, Some(value)) if value == "off" => return Ok(()),
        (None, value) => value.map(PathBuf::from),
    };
    let in_home = || env::home_dir().map(|home| home.join(".kube").join("kuberc"));
    let Some(path) = named.clone().or_else(in_home) else { return Ok(()) };
    let file = path.display().to_string();
    let verdict = match manifest::whole_text(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && named.is_none() => Ok(true),
        Err(error) => Err(error.to_string()),
        Ok(text) => allows(&text, program),
    };
    match verdict {
        Ok(true) => Ok(()),
        Ok(false) => Err(ConnectError::PluginForbidden { program: program.into(), file }),
        Err(problem) => Err(ConnectError::Kuberc { file, problem }),
    }
}

/// The error says what is wrong with the kuberc.
fn allows(kuberc: &str, program: &str) -> Result<bool, String> {
    let document = manifest::first_document(kuberc)
        .map_err(|line| format!("line {line} is not valid YAML"))?;
    let preference: Option<Preference> =
        serde_json::from_value(document).map_err(|error| error.to_string())?;
    let preference = preference.unwrap_or_default();
    let policy = preference.credential_plugin_policy.unwrap_or_default();
    match (policy.as_str(), preference.credential_plugin_allowlist) {
        ("" | "AllowAll", None) => Ok(true),
        ("DenyAll", _) => Ok(false),
        ("Allowlist", entries) => Ok(entries.iter().flatten().any(|entry| entry.matches(program))),
        ("" | "AllowAll", Some(_)) => {
            Err("it has a credentialPluginAllowlist, but its policy is not Allowlist".into())
        }
        _ => Err("credentialPluginPolicy must be AllowAll, DenyAll or Allowlist".into()),
    }
}

impl Entry {
    /// As written, or once both are looked up on `PATH`.
    fn matches(&self, program: &str) -> bool {
        let Some(listed) = self.command.as_ref().or(self.name.as_ref()) else { return false };
        if listed == program {
            return true;
        }
        match (which::which(listed), which::which(program)) {
            (Ok(listed), Ok(program)) => listed == program,
            _ => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_runs_only_where_the_policy_says_so() {
        let shell = which::which("sh").unwrap().display().to_string();
        let listing = |entry: &str| {
            format!("credentialPluginPolicy: Allowlist\ncredentialPluginAllowlist: [{entry}]")
        };
        for (kuberc, program, expected) in [
            ("".into(), "login", Some(true)),
            ("kind: Preference\naliases: []".into(), "login", Some(true)),
            ("credentialPluginPolicy: AllowAll".into(), "login", Some(true)),
            ("credentialPluginPolicy: DenyAll".into(), "login", Some(false)),
            ("credentialPluginPolicy: Allowlist".into(), "login", Some(false)),
            ("credentialPluginPolicy: denyall".into(), "login", None),
            ("credentialPluginAllowlist: [{command: login}]".into(), "login", None),
            ("credentialPluginPolicy: [".into(), "login", None),
            (listing("{command: login}"), "login", Some(true)),
            (listing("{name: login}"), "login", Some(true)),
            (listing("{command: sh}"), &shell, Some(true)),
            (listing("{command: sh}"), "/elsewhere/sh", Some(false)),
            (listing("{}"), "login", Some(false)),
        ] {
            assert_eq!(allows(&kuberc, program).ok(), expected, "{kuberc} {program}");
        }
    }
}
