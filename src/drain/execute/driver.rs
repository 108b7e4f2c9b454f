//! The loop around an executor: it reads the clock, starts the requests that the executor asks for,
//! and brings it the replies.

use std::pin::pin;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep, sleep_until};

use super::executor::Executor;
use super::messages::{Input, Output, Time};
use super::requests::Requests;
use super::{Outcome, progress};
use crate::cluster::Client;
use crate::drain::events::Observer;
use crate::drain::plan::{Plan, Planner};

/// The longest time between two steps, and the shortest between two updates of the progress.
const TICK: Duration = Duration::from_millis(100);
/// How long a stopping run waits to learn what became of its last writes.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// The requests of one executor that are under way, and the replies that it has yet to take in.
pub(super) struct Driver<'d> {
    requests: &'d Requests<'d>,
    in_flight: FuturesUnordered<LocalBoxFuture<'d, ()>>,
    inbox: UnboundedReceiver<Input>,
    /// The inputs that have been taken from `inbox` since the last step.
    received: Vec<Input>,
    progress_shown_at: Instant,
}

/// Drains the plan's nodes, and cleans up. The drain stops early if `interrupt` completes.
pub(crate) async fn execute<'a>(
    client: &Client,
    planner: &Planner<'a>,
    plan: &Plan<'a>,
    interrupt: impl Future<Output = ()>,
    observer: &mut impl Observer,
) -> Outcome {
    let (sender, inbox) = unbounded_channel();
    let requests = Requests::new(client, planner.options, sender);
    let mut driver = Driver::new(&requests, inbox);
    let mut executor = Executor::new(requests.run_name.clone(), planner, plan, now());
    let mut interrupt = pin!(interrupt);
    let mut interrupted = false;
    while !interrupted {
        driver.step(&mut executor, observer);
        if executor.is_over() {
            break;
        }
        tokio::select! {
            biased;
            () = &mut interrupt => interrupted = true,
            () = driver.await_next_step() => {}
        }
    }
    driver.wind_down(&mut executor, observer).await;
    let outcome = requests.clean_up(executor.close(), observer).await;
    observer.progress(&[]);
    Outcome { interrupted, ..outcome }
}

pub(super) fn now() -> Time {
    Time { instant: Instant::now(), timestamp: Timestamp::now() }
}

impl<'d> Driver<'d> {
    /// `inbox` is the other end of the channel that `requests` sends its replies to.
    pub(crate) fn new(requests: &'d Requests<'d>, inbox: UnboundedReceiver<Input>) -> Self {
        Self {
            requests,
            in_flight: FuturesUnordered::new(),
            inbox,
            received: Vec::new(),
            progress_shown_at: Instant::now(),
        }
    }

    fn take_inputs(&mut self) -> Vec<Input> {
        while let Ok(input) = self.inbox.try_recv() {
            self.received.push(input);
        }
        std::mem::take(&mut self.received)
    }

    /// Tells the executor what has happened, and starts the requests that it asks for.
    pub(crate) fn step(&mut self, executor: &mut Executor<'_, '_>, observer: &mut impl Observer) {
        for output in executor.step(self.take_inputs(), now()) {
            match output {
                Output::Tell(event) => observer.event(&event),
                request => self.in_flight.push(self.requests.send(request).boxed_local()),
            }
        }
        if self.progress_shown_at.elapsed() >= TICK && !executor.is_over() {
            observer.progress(&progress::lines(&executor.view()));
            self.progress_shown_at = Instant::now();
        }
    }

    /// Drives the requests until the next step is due. No input is lost if this is cancelled.
    pub(crate) async fn await_next_step(&mut self) {
        tokio::select! {
            biased;
            Some(()) = self.in_flight.next() => {}
            _ = self.inbox.recv_many(&mut self.received, usize::MAX) => {}
            () = sleep(TICK) => {}
        }
    }

    /// Like [`Self::await_next_step`], but returns no sooner than after `interval`. The requests go on
    /// meanwhile, and the next step takes in all of their replies at once.
    pub(crate) async fn await_next_step_after(&mut self, interval: Duration) {
        let earliest = Instant::now() + interval;
        self.await_next_step().await;
        while Instant::now() < earliest {
            tokio::select! {
                biased;
                Some(()) = self.in_flight.next() => {}
                () = sleep_until(earliest) => {}
            }
        }
    }

    /// Waits a moment for the replies to the last writes, and drops the other requests.
    pub(crate) async fn wind_down(
        mut self,
        executor: &mut Executor<'_, '_>,
        observer: &mut impl Observer,
    ) {
        let deadline = Instant::now() + LAST_REPLIES;
        loop {
            for output in executor.wind_down(self.take_inputs(), now()) {
                if let Output::Tell(event) = output {
                    observer.event(&event);
                }
            }
            if !executor.has_writes_in_flight() {
                return;
            }
            tokio::select! {
                biased;
                () = sleep_until(deadline) => return,
                Some(()) = self.in_flight.next() => {}
            }
        }
    }
}
