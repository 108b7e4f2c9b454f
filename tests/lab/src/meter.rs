//! Wall time, CPU time and peak memory of a command.
//!
//! The kernel reports the peak of all of a process's children together, the lab's servers among
//! them. So this program starts itself again as a meter, whose only child is the command.

use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::{Cmd, Output};

const REPORT: &str = "SAFEOPS_LAB_METER";

/// What one run of a program cost.
#[derive(Clone, Debug)]
pub struct Measurement {
    pub wall: Duration,
    /// User and system time, with that of its children.
    pub cpu: Duration,
    /// Peak resident memory. It is never below the meter's own, about 3 MiB.
    pub peak_mib: f64,
    pub output: Output,
}

impl Cmd {
    /// Runs the program under a meter. `main` must begin with [`meter_if_asked`].
    pub fn measure(mut self) -> Measurement {
        let report = tempfile::NamedTempFile::new().expect("a temporary file");
        let inner = self.command();
        let mut meter = Command::new(env::current_exe().expect("the path of this program"));
        meter.arg(inner.get_program()).args(inner.get_args()).env_clear();
        meter.envs(inner.get_envs().filter_map(|(key, value)| Some((key, value?))));
        meter.env(REPORT, report.path());
        if let Some(folder) = inner.get_current_dir() {
            meter.current_dir(folder);
        }
        *inner = meter;

        let output = self.run();
        let figures = fs::read(&report).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let (wall, cpu, peak_mib) = figures.unwrap_or_else(|| panic!("the meter failed\n{output}"));
        Measurement { wall, cpu, peak_mib, output }
    }
}

/// Acts as the meter and exits, if [`Cmd::measure`] started this process.
pub fn meter_if_asked() {
    let Some(report) = env::var_os(REPORT) else { return };
    let mut args = env::args_os().skip(1);
    let mut command = Command::new(args.next().expect("a program to measure"));
    command.args(args).env_remove(REPORT);

    let start = Instant::now();
    let status = command.status().expect("the measured program starts");
    let wall = start.elapsed();
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("resource usage");
    let cpu = (usage.user_time() + usage.system_time()).num_microseconds();
    let cpu = Duration::from_micros(cpu.unsigned_abs());
    let peak = usage.max_rss() as f64;
    let per_mib = if cfg!(target_os = "macos") { 1024.0 * 1024.0 } else { 1024.0 };
    fs::write(report, serde_json::json!((wall, cpu, peak / per_mib)).to_string())
        .expect("the report");
    process::exit(status.code().unwrap_or(128));
}
