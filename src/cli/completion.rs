//! `completion`: prints a shell's script, or installs the helper that kubectl looks for.

use std::env;
use std::path::{Path, PathBuf};

use clap::{ValueEnum, ValueHint};

use super::{Error, Session};
use crate::report::Exit;

/// The name and text of the program that kubectl runs to complete a plugin's arguments.
const HELPER: (&str, &str) = if cfg!(windows) {
    ("kubectl_complete-safeops.cmd", include_str!("../../completions/kubectl_complete-safeops.cmd"))
} else {
    ("kubectl_complete-safeops", include_str!("../../completions/kubectl_complete-safeops"))
};

/// Set up tab completion
#[derive(clap::Args)]
#[command(after_help = "Examples:
  # Complete `kubectl safeops`, in every shell where kubectl completes
  kubectl safeops completion --install

  # Complete the bare `kubectl-safeops`, in bash
  eval \"$(kubectl-safeops completion bash)\"")]
pub(crate) struct Args {
    /// Print this shell's script for the bare `kubectl-safeops`
    #[arg(required_unless_present = "install", conflicts_with = "install")]
    shell: Option<Shell>,
    /// Put the helper that kubectl runs in a folder on PATH [default: the plugin's own]
    #[arg(long, value_name = "FOLDER", value_hint = ValueHint::DirPath)]
    install: Option<Option<PathBuf>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
}

pub(crate) fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    match args.shell {
        Some(shell) => session.ui.document(match shell {
            Shell::Bash => include_str!("../../completions/kubectl-safeops.bash"),
            Shell::Zsh => include_str!("../../completions/_kubectl-safeops"),
            Shell::Fish => include_str!("../../completions/kubectl-safeops.fish"),
            Shell::Powershell => include_str!("../../completions/kubectl-safeops.ps1"),
        }),
        None => install(args.install.flatten(), session)?,
    }
    Ok(Exit::Ok)
}

fn install(folder: Option<PathBuf>, session: &Session) -> Result<(), Error> {
    let path: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // The helper goes beside the name on PATH. Krew keeps the program itself in a folder that
    // changes with each version.
    let plugin = format!("kubectl-safeops{}", env::consts::EXE_SUFFIX);
    let plugin_folder =
        path.iter().find(|folder| folder.join(&plugin).is_file()).ok_or_else(|| {
            Error::new("kubectl-safeops is not on PATH, so kubectl cannot run it")
                .hint("Add its folder to PATH. Krew's is ~/.krew/bin.")
        })?;
    let folder = folder.as_ref().unwrap_or(plugin_folder);
    let helper = folder.join(HELPER.0);
    write_executable(&helper, HELPER.1).map_err(|error| {
        Error::new(format!("cannot write {}: {error}", helper.display()))
            .hint("Name a folder on PATH that you may write to, as in --install ~/.local/bin.")
    })?;
    session.ui.result(&format!("Installed {}", helper.display()));
    if !path.contains(folder) {
        session.ui.warn(&format!("kubectl finds it only once {} is on PATH", folder.display()));
    }
    session
        .ui
        .status("It works wherever kubectl's own completion does: see kubectl completion --help.");
    Ok(())
}

fn write_executable(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::write(path, text)?;
    #[cfg(unix)]
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    Ok(())
}
