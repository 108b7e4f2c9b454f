//! A command that the user may run next, as data.

use std::borrow::Cow;

use crate::words;

/// A command that a hint suggests. Its words are quoted only when it is printed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// `kubectl` and these arguments.
    Kubectl(Vec<Arg>),
    /// `kubectl safeops` and these arguments.
    Safeops(Vec<Arg>),
    /// This run's own command line, and these arguments besides.
    Rerun(Vec<Arg>),
}

/// One argument of a [`Command`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Arg {
    /// Reaches the program as one argument, whatever it holds.
    Word(String),
    /// For the user to fill in, such as `NODE`. It is printed as it is.
    Placeholder(&'static str),
}

/// What a suggested command takes from this run. It holds no secret.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// The flags that reach the same cluster as the same user, such as `--context=prod`.
    pub flags: Vec<String>,
    /// The run's other arguments, from the subcommand on.
    pub arguments: Vec<String>,
}

/// A sentence or two, and the commands that they lead up to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Advice {
    pub text: String,
    pub commands: Vec<Command>,
}

fn to_args<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> Vec<Arg> {
    words.into_iter().map(|word| Arg::Word(word.as_ref().into())).collect()
}

impl Command {
    pub fn kubectl<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> Self {
        Self::Kubectl(to_args(words))
    }

    pub fn safeops<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> Self {
        Self::Safeops(to_args(words))
    }

    pub fn rerun<W: AsRef<str>>(words: impl IntoIterator<Item = W>) -> Self {
        Self::Rerun(to_args(words))
    }

    pub fn arg(self, word: impl AsRef<str>) -> Self {
        self.args([word])
    }

    pub fn args<W: AsRef<str>>(self, words: impl IntoIterator<Item = W>) -> Self {
        self.with(to_args(words))
    }

    /// Adds `-n NAMESPACE`, unless it is empty.
    pub fn namespace(self, namespace: &str) -> Self {
        if namespace.is_empty() { self } else { self.args(["-n", namespace]) }
    }

    pub fn placeholder(self, name: &'static str) -> Self {
        self.with(vec![Arg::Placeholder(name)])
    }

    fn with(mut self, more: Vec<Arg>) -> Self {
        let (Self::Kubectl(args) | Self::Safeops(args) | Self::Rerun(args)) = &mut self;
        args.extend(more);
        self
    }

    /// One line for a shell, aimed at the cluster that this run judged.
    pub fn line(&self, connection: &Connection) -> String {
        let (program, args) = match self {
            Self::Kubectl(args) => ("kubectl", args),
            Self::Safeops(args) | Self::Rerun(args) => ("kubectl safeops", args),
        };
        let mut line = vec![Cow::from(program)];
        if matches!(self, Self::Rerun(_)) {
            line.extend(connection.arguments.iter().map(|word| words::shell(word)));
        }
        let args = args.iter().map(|arg| match arg {
            Arg::Word(word) => words::shell(word),
            Arg::Placeholder(name) => Cow::from(*name),
        });
        add_options(&mut line, args);
        add_options(&mut line, connection.flags.iter().map(|flag| words::shell(flag)));
        line.join(" ")
    }
}

/// What follows `--` belongs to another program, so options go before it.
fn add_options<'a>(line: &mut Vec<Cow<'a, str>>, more: impl IntoIterator<Item = Cow<'a, str>>) {
    let end = line.iter().position(|word| word == "--").unwrap_or(line.len());
    line.splice(end..end, more);
}

impl Advice {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), commands: Vec::new() }
    }

    pub fn command(mut self, command: Command) -> Self {
        self.commands.push(command);
        self
    }

    /// The text, then each command on a line of its own, after two spaces.
    pub fn lines(&self, connection: &Connection) -> String {
        let mut lines = Vec::new();
        if !self.text.is_empty() {
            lines.push(self.text.clone());
        }
        for command in &self.commands {
            lines.push(format!("  {}", command.line(connection)));
        }
        lines.join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_quoted_and_reaches_the_cluster_of_the_run() {
        let connection = Connection {
            flags: vec!["--context=eu; rm x".into()],
            arguments: ["roll", "a", "--", "reboot", "now"].map(String::from).into(),
        };
        for (command, line) in [
            (
                Command::kubectl(["delete", "role", "$(id)"]).namespace("shop"),
                "kubectl delete role '$(id)' -n shop --context='eu; rm x'",
            ),
            (
                Command::safeops(["drain"]).placeholder("NODE").namespace(""),
                "kubectl safeops drain NODE --context='eu; rm x'",
            ),
            (
                Command::kubectl(["exec", "web", "--", "ls"]),
                "kubectl exec web --context='eu; rm x' -- ls",
            ),
            (
                Command::rerun(["--surge"]),
                "kubectl safeops roll a --surge --context='eu; rm x' -- reboot now",
            ),
        ] {
            assert_eq!(command.line(&connection), line);
        }
    }
}
