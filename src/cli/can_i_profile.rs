//! `can-i-profile`.

use std::path::PathBuf;

use clap::ArgGroup;
use serde_json::{Value, json};

use super::complete::values;
use super::global::Output;
use super::repository::RenderFlags;
use super::{Error, Session};
use crate::authz::{Profile, Subject, Version};
use crate::cluster::Source;
use crate::k8s::{Kind, Selector};
use crate::rbac::{self, Namespaces, Options, Selection};
use crate::report::{Block, Exit, Report, Table, Tone};
use crate::repository::Repository;
use crate::ui::Stream;

const EXAMPLES: &str = "\
Examples:
  # Check every known component in the cluster
  kubectl safeops can-i-profile -A

  # Turn the \"forbidden\" errors in a log into the Role that cures them
  kubectl logs deploy/operator | kubectl safeops can-i-profile --from-log -

  # Check one service account against a built-in profile
  kubectl safeops can-i-profile keda-operator \\
    --serviceaccount keda:keda-operator

  # Check a chart, with no cluster
  helm template ./chart | kubectl safeops can-i-profile -f -";

const WHO: &str = "Who is checked";
const WHERE: &str = "Where it acts";
const NEEDS: &str = "What it needs";

/// Check that components have every permission that they need
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("logs")))]
pub(crate) struct Args {
    /// A built-in profile, a profile file, or a manifest that holds roles [default: those of
    /// the components that are installed]
    #[arg(value_name = "PROFILE", add = values::profiles())]
    profiles: Vec<PathBuf>,
    /// Check the denials in a log or any text; - is stdin
    #[arg(long, value_name = "FILE", group = "logs")]
    from_log: Vec<PathBuf>,
    /// Print the least roles that cover the subject's requests in this audit log. Repeatable
    #[arg(long, value_name = "AUDITLOG", group = "logs")]
    least: Vec<PathBuf>,
    /// Check whatever runs the images that the given profiles name
    #[arg(long, requires = "profiles", conflicts_with_all = ["logs", "subject"], help_heading = NEEDS)]
    discover: bool,
    /// Also write the needs to this file, as a profile
    #[arg(long, value_name = "FILE", conflicts_with_all = ["list", "show"], help_heading = NEEDS)]
    save: Option<PathBuf>,
    /// List the built-in profiles
    #[arg(long, conflicts_with_all = ["profiles", "logs", "show"])]
    list: bool,
    /// Print a built-in profile, as a starting point for your own
    #[arg(long, value_name = "NAME", conflicts_with = "logs")]
    #[arg(add = values::profiles(), help_heading = NEEDS)]
    show: Option<Option<String>>,

    /// Check this service account [default: whoever the log names, else you]
    #[arg(long, alias = "service-account", value_name = "NS:NAME", value_parser = parse_account)]
    #[arg(add = values::service_accounts())]
    serviceaccount: Option<Subject>,
    /// Check this user
    #[arg(long, value_name = "USER", conflicts_with = "serviceaccount")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new(), help_heading = WHO)]
    subject: Option<String>,
    /// A group that the subject is in. Repeatable
    #[arg(long, value_name = "GROUP", help_heading = WHO)]
    subject_group: Vec<String>,

    /// Check in every namespace, present and future [default, without -n]
    #[arg(short = 'A', long, conflicts_with = "namespace_selector")]
    all_namespaces: bool,
    /// Check in the namespaces with these labels
    #[arg(long, value_name = "SELECTOR", help_heading = WHERE)]
    namespace_selector: Option<Selector>,
    /// Its caches are confined to these namespaces [default: cluster-wide]
    #[arg(long, value_name = "NS", value_delimiter = ',')]
    #[arg(add = values::namespaces(), help_heading = WHERE)]
    watch_namespace: Vec<String>,
    /// Where it runs and elects a leader [default: its service account's namespace]
    #[arg(long, value_name = "NS")]
    #[arg(add = values::namespaces(), help_heading = WHERE)]
    component_namespace: Option<String>,
    /// The component's version [default: that of its image, else the newest]
    #[arg(long, value_name = "VERSION", help_heading = NEEDS)]
    component_version: Option<Version>,
    /// Check the optional needs too
    #[arg(long, help_heading = NEEDS)]
    include_optional: bool,
    /// Check only these steps of a profile, or these roles of a manifest
    #[arg(long, value_name = "STEP", value_delimiter = ',', requires = "profiles", help_heading = NEEDS)]
    step: Vec<String>,
    /// Take each denial or request to be about any object, not only the one that the log names
    #[arg(long, requires = "logs", help_heading = NEEDS)]
    any_name: bool,
    /// Also list what the subject holds beyond the needs
    #[arg(long, help_heading = NEEDS)]
    excess: bool,
    #[command(flatten)]
    render: RenderFlags,
}

/// Reads `NS:NAME` or `NS/NAME`, or a service account's whole user name.
fn parse_account(text: &str) -> Result<Subject, &'static str> {
    let is_name = |name: &str| {
        let fits = |letter: char| {
            letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-.".contains(letter)
        };
        !name.is_empty() && name.chars().all(fits)
    };
    let text = text.strip_prefix("system:serviceaccount:").unwrap_or(text);
    text.split_once([':', '/'])
        .filter(|(namespace, name)| is_name(namespace) && is_name(name))
        .map(|(namespace, name)| Subject::service_account(namespace, name))
        .ok_or("expected a namespace and a name in lower case, as in kube-system:kured")
}

pub(crate) async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    if args.list || args.show.is_some() {
        session.global.output.without_report("--list or --show")?;
    }
    if args.list {
        list(session);
        return Ok(Exit::Ok);
    }
    if let Some(name) = &args.show {
        return show(name.as_deref(), &args.profiles, session);
    }
    args.validate(session)?;
    let save = args.save.clone();
    let render = args.render.clone();
    let mut options = args.options(session)?;
    let repository = if options.asks_nothing() {
        Repository::of_source(Source { files: None, server: None })
    } else {
        let server = session.server().await?;
        session
            .read_repository(render.options("can-i-profile", session, server.as_ref()), server)?
    };
    // Of several units, one may hold a component and another its roles.
    options.roles_may_be_elsewhere = repository.units().len() > 1;
    let subject = options.stated_subject().or(options.impersonated.clone());
    let concerns_subject =
        |source: &Source| subject.as_ref().is_none_or(|subject| mentions_subject(source, subject));
    let mut sources = repository.units().iter().map(|unit| &unit.source);
    let main_source = sources.clone().find(|source| concerns_subject(source)).or(sources.next());
    if let (Some(path), Some(source)) = (save, main_source) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let file = rbac::profile_file(source, &options, &name).await?;
        std::fs::write(&path, file.text)
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        session.ui.status(&format!("Wrote the needs to {}.", path.display()));
        for permission in file.withheld {
            session.ui.status(&format!("Left out, since its grant is withheld: {permission}."));
        }
    }
    let applies = |source: &Source, report: &Report| {
        let finds_nothing =
            report.findings.iter().any(|finding| finding.id == rbac::ids::NO_COMPONENT);
        !finds_nothing && concerns_subject(source)
    };
    let check = async |repository: &Repository| {
        let check_unit = async |source: &Source| rbac::check(source, &options).await;
        Ok(repository.check(&session.policy, &session.connection, check_unit, &applies).await?)
    };
    session.conclude_repository(&repository, check).await
}

/// Whether the files hold the subject's service account, or a binding that names the subject.
fn mentions_subject(source: &Source, subject: &Subject) -> bool {
    let Some(files) = &source.files else { return false };
    let name = subject.as_service_account().map_or(subject.user.as_str(), |(_, name)| name);
    if files.names(&Kind::SERVICE_ACCOUNT).any(|(_, account)| account == name) {
        return true;
    }
    [Kind::ROLE_BINDING, Kind::CLUSTER_ROLE_BINDING].iter().any(|kind| {
        files.written_objects(&kind.name, &|_| true).iter().any(|binding| {
            let mut bound = binding.value["subjects"].as_array().into_iter().flatten();
            bound.any(|bound| bound["name"] == name)
        })
    })
}

impl Args {
    /// Refuses the combinations of arguments that clap cannot.
    fn validate(&self, session: &Session) -> Result<(), Error> {
        let global = &session.global;
        let inputs =
            || self.profiles.iter().chain(&self.from_log).chain(&self.least).chain(&global.files);
        if inputs().filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(
                Error::new("stdin (-) can be read only once").hint("Put one input in a file.")
            );
        }
        if global.namespace.is_some() && self.namespace_selector.is_some() {
            return Err(Error::new("-n and --namespace-selector both say where the needs apply")
                .hint("Pass only one."));
        }
        if let Some(save) = &self.save {
            if save.as_os_str() == "-" {
                return Err(Error::new("--save takes a file, as the report has stdout"));
            }
            if let Ok(saved) = save.canonicalize()
                && inputs().any(|path| path.canonicalize().is_ok_and(|path| path == saved))
            {
                return Err(
                    Error::new("--save would overwrite an input").hint("Name another file.")
                );
            }
        }
        let has_needs =
            !self.profiles.is_empty() || !self.from_log.is_empty() || !self.least.is_empty();
        if self.subject.is_some() && !has_needs {
            return Err(Error::new("--subject needs a profile or a log")
                .hint("--list names the built-in profiles."));
        }
        Ok(())
    }

    /// Reads the profiles and logs that the arguments name.
    fn options(self, session: &Session) -> Result<Options, rbac::Error> {
        let global = &session.global;
        let connection = &global.connection;
        let named =
            global.namespace.clone().filter(|name| !name.is_empty() && !self.all_namespaces);
        let selected = self.namespace_selector.map(Namespaces::Selected);
        let impersonated = connection.as_user.as_deref().map(Subject::user);
        let subject = self.serviceaccount.or(self.subject.as_deref().map(Subject::user));
        Ok(Options {
            profiles: self
                .profiles
                .iter()
                .map(|path| rbac::read_profile(path))
                .collect::<Result<_, _>>()?,
            log: rbac::read_logs(&self.from_log)?,
            least: rbac::read_audit_logs(
                &self.least,
                subject.as_ref().map(|subject| subject.user.clone()),
            )?,
            discover: self.discover,
            subject,
            groups: self.subject_group,
            impersonated: impersonated.map(|user| user.with_groups(connection.as_groups.clone())),
            namespaces: selected.or(named.map(Namespaces::One)).unwrap_or_default(),
            selection: Selection {
                own_namespace: self.component_namespace,
                watched: self.watch_namespace,
                version: self.component_version,
                optional: self.include_optional,
                steps: self.step,
                any_name: self.any_name,
            },
            excess: self.excess,
            roles_may_be_elsewhere: false,
            policy: session.policy.clone(),
        })
    }
}

impl From<rbac::Error> for Error {
    fn from(error: rbac::Error) -> Self {
        let advice = error.advice();
        match error {
            rbac::Error::Cluster(error) => error.into(),
            _ => {
                advice.commands.into_iter().fold(Self::new(error).hint(advice.text), Self::command)
            }
        }
    }
}

/// Prints the built-in profiles, for `--list`.
fn list(session: &Session) {
    let version = |profile: &Profile| profile.version.map(|version| version.to_string());
    let entry = |profile: &Profile| {
        let version = version(profile);
        let Profile { name, description, source, images, .. } = profile;
        json!({"name": name, "version": version, "description": description, "source": source, "images": images})
    };
    let report = || {
        let profiles: Value = Profile::builtins().iter().map(entry).collect();
        json!({"schemaVersion": 1, "command": "can-i-profile", "ok": true, "findings": [], "profiles": profiles})
    };
    match session.global.output {
        Output::Json => session.ui.json(&report()),
        Output::Yaml => session.ui.yaml([&report()]),
        _ => {
            let mut table = Table::new(["NAME", "VERSION", "DESCRIPTION"]);
            for profile in Profile::builtins() {
                let version = version(profile).unwrap_or_default();
                let row = [&profile.name, &version, &profile.description];
                table.rows.push(row.map(|text| Tone::Plain.cell(text)).into());
            }
            session.ui.blocks(Stream::Stdout, &[Block::Table(table)]);
        }
    }
}

/// Prints one built-in profile, for `--show NAME` or `NAME --show`. The JSON form is a profile file
/// too.
fn show(name: Option<&str>, profiles: &[PathBuf], session: &Session) -> Result<Exit, Error> {
    let name = match (name, profiles) {
        (Some(name), []) => name.into(),
        (None, [name]) => name.to_string_lossy(),
        _ => return Err(Error::new("--show takes one built-in profile").hint("--list names them.")),
    };
    let text =
        Profile::builtin_text(&name).ok_or_else(|| rbac::Error::NoSuchBuiltin(name.into()))?;
    match session.global.output {
        Output::Json => {
            session.ui.json(&crate::manifest::read_typed::<Value>(text).map_err(Error::new)?)
        }
        _ => session.ui.document(text),
    }
    Ok(Exit::Ok)
}
