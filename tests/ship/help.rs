//! `-h` is one screen, and `--help` has the rest.

use regex::Regex;
use safeops_lab::Cmd;

use crate::PLUGIN;

/// `subcommand` is empty for the plugin's own help.
pub(crate) fn page(subcommand: &str, flag: &str) -> String {
    Cmd::new(PLUGIN).args(subcommand.split_whitespace()).arg(flag).run().expect_code(0).stdout
}

/// What completion offers for the last word of `line`.
fn offers(line: &str) -> Vec<String> {
    let offers = Cmd::new(PLUGIN).arg("__complete").args(line.split(' ')).run().stdout;
    offers.lines().filter_map(|line| Some(line.split_once('\t')?.0.to_owned())).collect()
}

pub(crate) fn subcommands() -> Vec<String> {
    let all: Vec<_> = offers("").into_iter().filter(|name| name != "help").collect();
    assert!(all.len() >= 6, "{all:?}");
    all
}

pub(crate) fn examples(page: &str) -> Vec<String> {
    let paragraphs = page.split_once("Examples:\n").expect(page).1.split("\n\n");
    paragraphs.take_while(|paragraph| paragraph.starts_with("  # ")).map(String::from).collect()
}

#[test]
fn short_help_fits_a_screen_and_no_line_passes_80_columns() {
    for subcommand in subcommands().into_iter().chain([String::new()]) {
        let [short, long] = ["-h", "--help"].map(|flag| page(&subcommand, flag));
        assert!(short.lines().count() <= 40, "{short}");
        assert!(long.lines().count() <= 130, "{long}");
        assert_eq!(examples(&short).len(), 2, "{short}");
        for line in short.lines().chain(long.lines()) {
            assert!(line.chars().count() <= 80, "{line}");
        }
        // A command that was wrapped to fit would no longer run.
        for line in examples(&long).concat().replace("\\\n", "").lines() {
            assert!(line.starts_with("  #") || line.contains("safeops "), "{line}");
        }
    }
}

#[test]
fn long_help_lists_each_flag_once_and_the_connection_flags_in_one_place() {
    let entry = Regex::new(r"(?m)^  (?:-., |    )(--[a-z-]+)").unwrap();
    let flags = |page: &str| -> Vec<String> {
        entry.captures_iter(page).map(|found| found[1].to_owned()).collect()
    };
    let root = page("", "--help");
    let connection = flags(root.split_once("Connection, as in kubectl:").unwrap().1);
    assert!(connection.contains(&"--context".into()), "{root}");
    for subcommand in &subcommands() {
        if subcommand == "explain" || subcommand == "completion" {
            continue;
        }
        let long = page(subcommand, "--help");
        assert!(long.trim_end().ends_with("kubectl safeops --help"), "{long}");
        let mut listed = [flags(&long), connection.clone(), vec!["--help".into()]].concat();
        let mut taken = offers(&format!("{subcommand} --"));
        listed.sort();
        taken.sort();
        assert_eq!(listed, taken, "{subcommand}");
    }
}

#[test]
fn long_help_says_what_each_value_means_and_which_is_the_default() {
    let long = page("roll", "--help");
    assert!(long.contains("- stop (default): Change nothing\n"), "{long}");
    assert!(long.contains("- skip: Roll the others, name it, and exit 1\n"), "{long}");
    assert_eq!(page("help", "roll"), long);
}

#[test]
fn a_line_from_another_habit_gets_the_right_one() {
    for (line, tip) in [
        ("uncordon node-a", "drain NODE --undo"),
        ("roll --all -- true", "-l kubernetes.io/hostname"),
        ("audit .", "-f . -R"),
        ("audit -k overlays/prod", "-f takes a kustomization's folder"),
        ("protect --all ./upgrade.sh", "A command goes after --"),
    ] {
        let output = Cmd::new(PLUGIN).args(line.split(' ')).run().expect_code(2);
        assert!(output.stderr.contains(tip), "{output}");
    }
    let quoted = Cmd::new(PLUGIN).args(["roll", "a", "--", "echo {node}"]).run().expect_code(2);
    assert!(quoted.stderr.contains("Remove the quotes"), "{quoted}");
}
