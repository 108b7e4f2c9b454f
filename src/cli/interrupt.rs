//! Ctrl-C, SIGTERM and SIGHUP. They end the process with status 130, unless a command holds a guard.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::report::Exit;
use crate::subprocess::process_group::{ProcessGroups, Signal};
use crate::subprocess::run_folder;
use crate::ui::{Interrupted, Ui};

/// `timeout` and some supervisors signal both a process and its group: that is one request.
const SAME_REQUEST: Duration = Duration::from_secs(1);

/// The main thread's handle on the thread that listens for signals.
pub(super) struct Interrupt {
    /// Tells each guard whether a signal has come.
    guards: watch::Sender<bool>,
    /// The user's commands, which are sent the signal that ends the process.
    commands: Arc<OnceLock<ProcessGroups>>,
}

/// While one exists, a first signal only wakes it, so that the run can wind down. A second signal
/// still ends the process at once.
#[derive(Clone)]
pub struct InterruptGuard(watch::Receiver<bool>);

/// The one way out of the process.
pub(super) fn leave(ui: &Ui, exit: Exit) -> ! {
    ui.restore();
    run_folder::remove_credentials();
    let exit = if ui.lost_output() && exit == Exit::Ok { Exit::CouldNotRun } else { exit };
    std::process::exit(exit as i32)
}

impl Interrupt {
    /// Listens on a thread of its own, as the main one may be busy reading or judging.
    pub(super) fn listen(ui: Ui) -> Self {
        let guards = watch::Sender::new(false);
        let (listening, started) = mpsc::channel::<()>();
        let commands = Arc::<OnceLock<ProcessGroups>>::default();
        let interrupt = Self { guards: guards.clone(), commands: commands.clone() };
        std::thread::spawn(move || -> std::io::Result<()> {
            tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
                let signals = Signals::new()?;
                drop(listening);
                handle_signals(signals, &guards, &commands, &ui).await
            })
        });
        let _ = started.recv();
        interrupt
    }

    pub(super) fn guard(&self) -> InterruptGuard {
        InterruptGuard(self.guards.subscribe())
    }

    pub(super) fn pass_on_to(&self, commands: &ProcessGroups) {
        self.commands.get_or_init(|| commands.clone());
    }
}

/// Wakes the guards at the first signal. Ends the process if there is no guard, or if the user
/// sends another signal later.
async fn handle_signals(
    mut signals: Signals,
    guards: &watch::Sender<bool>,
    commands: &OnceLock<ProcessGroups>,
    ui: &Ui,
) -> ! {
    let mut first_signal: Option<Instant> = None;
    loop {
        let sender = signals.next().await;
        let is_second = first_signal.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST;
        match sender {
            Sender::User(signal) if is_second => {
                if let Some(commands) = commands.get() {
                    commands.signal(signal);
                }
            }
            _ => {
                let has_guard = guards.send(true).is_ok();
                let is_winding_down = *guards.borrow();
                if has_guard || is_winding_down {
                    continue;
                }
            }
        }
        ui.restore();
        ui.status(&Interrupted.to_string());
        leave(ui, Exit::Interrupted);
    }
}

impl InterruptGuard {
    /// Returns once a signal has come, and at once ever after. Safe to cancel.
    pub async fn interrupted(&self) {
        let _ = self.0.clone().wait_for(|&signalled| signalled).await;
    }

    pub fn is_interrupted(&self) -> bool {
        *self.0.borrow()
    }
}

/// Who sent a signal.
enum Sender {
    User(Signal),
    /// A terminal that was closed. It may send SIGHUP twice, which does not count as a second signal.
    #[cfg(unix)]
    Terminal,
}

#[cfg(unix)]
struct Signals {
    interrupt: tokio::signal::unix::Signal,
    terminate: tokio::signal::unix::Signal,
    hangup: Option<tokio::signal::unix::Signal>,
}

#[cfg(unix)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: (!is_under_nohup()).then(|| signal(SignalKind::hangup())).transpose()?,
        })
    }

    async fn next(&mut self) -> Sender {
        let hangup = async { self.hangup.as_mut()?.recv().await };
        tokio::select! {
            _ = self.interrupt.recv() => Sender::User(Signal::Interrupt),
            _ = self.terminate.recv() => Sender::User(Signal::Terminate),
            Some(()) = hangup => Sender::Terminal,
        }
    }
}

/// Whether SIGHUP was set to be ignored, which a handler of ours would undo. Only Linux tells that
/// to safe code; elsewhere the sign is that `nohup` takes stderr off the terminal.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok()) {
        Some(ignored) => ignored & 1 == 1,
        None => !std::io::IsTerminal::is_terminal(&std::io::stderr()),
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> std::io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) -> Sender {
        self.0.recv().await;
        Sender::User(Signal::Interrupt)
    }
}
