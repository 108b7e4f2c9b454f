//! Finds the signs that a command returns before the reboot that it has arranged. Without them the
//! node would seem to have stayed up, and would reboot when it is in service again.
//!
//! The command's words and scripts only say how long to watch for a reboot, since the line that
//! schedules it may never be reached. Its output says that a reboot is certain to come.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use super::command::{NodeCommand, read_script};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// What `shutdown` and `systemctl reboot --when` print, or send to each terminal.
const ANNOUNCEMENTS: [&str; 5] = [
    "Reboot scheduled for ",
    "Shutdown scheduled for ",
    "The system is going down for reboot",
    "The system will reboot at ",
    "The system will reboot now",
];

/// A way to put a program off. The pattern captures a number, and then the name of its unit.
struct Deferral {
    pattern: Regex,
    /// The unit of a number that names none.
    default_unit: Duration,
}

static DEFERRALS: LazyLock<[Deferral; 4]> = LazyLock::new(|| {
    [
        // shutdown -r +5
        (r#"\bshutdown(?:\s+-\S+)*\s+["']?\+([0-9]+)()"#, MINUTE),
        // (sleep 300; reboot) &
        (r"\bsleep\s+([0-9]+)([smh]?)\s*(?:;|&&)(?:[^;&|]*[\s/])?(?:reboot|shutdown)\b", SECOND),
        // systemd-run --on-active=5m reboot, and systemctl reboot --when=+5m
        (r#"--(?:on-active[=\s]["']?|when[=\s]["']?\+)([0-9]+)([a-z]*)"#, SECOND),
        // echo reboot | at now + 5 minutes
        (r"\bat\s+now\s*\+\s*([0-9]+)\s*([a-z]+)", MINUTE),
    ]
    .map(|(pattern, default_unit)| Deferral {
        pattern: Regex::new(pattern).expect("the pattern is valid"),
        default_unit,
    })
});

/// Whether this line of a command's output says that its node is going to reboot.
pub(crate) fn announces_reboot(line: &str) -> bool {
    ANNOUNCEMENTS.iter().any(|announcement| line.contains(announcement))
}

/// How long after the command's end a reboot may come, by its words and the local scripts they name.
pub(crate) fn reboot_delay(command: &NodeCommand) -> Duration {
    let words = command.words();
    let mut delay = shutdown_delay(words).max(delay_in_script(&words.join(" ")));
    let program = which::which(command.program()).ok();
    let paths = program.as_deref().into_iter().chain(words.iter().skip(1).map(Path::new));
    for script in paths.filter_map(read_script) {
        // A compiled program is not read for the lines of a shell.
        if let Ok(script) = std::str::from_utf8(&script) {
            delay = delay.max(delay_in_script(script));
        }
    }
    delay
}

/// The longest delay of a `shutdown` among the words. It takes `+MINUTES`, and waits one minute if it
/// is given no time. A time of day, or a variable, may be a whole day away.
fn shutdown_delay(words: &[String]) -> Duration {
    let tokens = words.iter().flat_map(|word| word.split([' ', ';', '\n', '"', '\'']));
    let mut operands =
        tokens.filter(|token| !token.is_empty() && !token.starts_with('-')).peekable();
    let mut longest = Duration::ZERO;
    while let Some(operand) = operands.next() {
        if operand.rsplit('/').next() != Some("shutdown") {
            continue;
        }
        let delay = match operands.peek().copied().unwrap_or_default() {
            "now" => Duration::ZERO,
            time if time.contains([':', '$']) => DAY,
            time => MINUTE * u32::from(time.parse::<u16>().unwrap_or(1)),
        };
        longest = longest.max(delay);
    }
    longest
}

/// The longest delay that a line of the script puts before a reboot.
fn delay_in_script(script: &str) -> Duration {
    let mut longest = Duration::ZERO;
    for line in script.lines() {
        let is_about_reboot =
            ["reboot", "shutdown", "kexec"].iter().any(|word| line.contains(word));
        if is_about_reboot && !line.trim_start().starts_with('#') {
            let delays = DEFERRALS.iter().filter_map(|deferral| deferral.delay_in(line));
            longest = longest.max(delays.sum());
        }
    }
    longest
}

impl Deferral {
    fn delay_in(&self, line: &str) -> Option<Duration> {
        let (_, [number, unit_name]) = self.pattern.captures(line)?.extract();
        let unit = match unit_name.chars().next() {
            Some('s') => SECOND,
            Some('m') => MINUTE,
            Some('h') => HOUR,
            Some('d') => DAY,
            _ => self.default_unit,
        };
        Some(DAY.min(unit * number.parse().unwrap_or(u32::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No line here is run.
    fn seconds_of(line: &str) -> u64 {
        reboot_delay(&NodeCommand::new(shlex::split(line).unwrap()).unwrap()).as_secs()
    }

    #[test]
    fn a_reboot_that_the_words_schedule_is_waited_out() {
        for (line, seconds) in [
            ("ssh {node} sudo reboot", 0),
            ("ssh {node} sudo shutdown -r now", 0),
            ("ssh {node} sudo shutdown -r", 60),
            ("ssh {node} 'patch && /sbin/shutdown -r +5 kernel'", 300),
            ("ssh {node} 'shutdown -c; shutdown -r +10'", 600),
            ("ssh {node} shutdown -r 02:00", 86_400),
            ("./graceful-shutdown.sh {node}", 0),
            ("ssh {node} '(sleep 300; sudo /sbin/reboot) &'", 300),
            ("ssh {node} 'sleep 2m && shutdown -r +1 &'", 180),
            ("ssh {node} 'sleep 300; patch; reboot'", 0),
            ("ssh {node} systemd-run --on-active=5min systemctl reboot", 300),
            ("ssh {node} systemd-run --on-active 200 reboot", 200),
            ("ssh {node} systemd-run --on-active=5m logrotate", 0),
            ("ssh {node} systemctl reboot --when=+1h", 3600),
            ("ssh {node} 'echo reboot | at now + 3 minutes'", 180),
            ("ssh {node} 'sleep 99999999999999999999h; reboot'", 86_400),
        ] {
            assert_eq!(seconds_of(line), seconds, "{line}");
        }
    }

    #[test]
    fn a_reboot_that_a_local_script_schedules_is_waited_out() {
        let script = tempfile::NamedTempFile::new().unwrap();
        let line = format!("sh {} {{node}}", script.path().display());
        for (text, seconds) in [
            ("patch\nssh $1 sudo shutdown -r +4 >/dev/null 2>&1\n", 240),
            ("# Never use shutdown -r +30 here.\necho clean shutdown of $1\n", 0),
        ] {
            std::fs::write(script.path(), text).unwrap();
            assert_eq!(seconds_of(&line), seconds, "{text}");
        }
    }

    #[test]
    fn only_a_notice_of_shutdown_announces_a_reboot() {
        for (line, expected) in [
            (
                "Reboot scheduled for Tue 2030-01-01 02:00:00 UTC, use 'shutdown -c' to cancel.",
                true,
            ),
            (r#"    "stderr": "Shutdown scheduled for Tue 2030-01-01 02:00:00 UTC""#, true),
            ("The system is going down for reboot in 5 minutes!", true),
            ("The system will reboot at Tue 2030-01-01 02:00:00 UTC!", true),
            ("The system will reboot if a new kernel is installed.", false),
            ("No reboot scheduled for node-a", false),
            ("*** System restart required ***", false),
        ] {
            assert_eq!(announces_reboot(line), expected, "{line}");
        }
    }
}
