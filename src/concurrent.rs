//! Awaits many futures at once, and returns their outputs in the order of the futures.
//!
//! `join_all` and `buffered` of the `futures` crate compile a task queue for each type of future,
//! which makes an optimized build much slower. The functions here box each future, and so share
//! one queue.

use std::cell::RefCell;
use std::ops::ControlFlow;

use futures::future::LocalBoxFuture;
use futures::{StreamExt, stream};

/// A future that stores its own output, and says whether the others are to go on.
type Task<'t> = LocalBoxFuture<'t, ControlFlow<()>>;

pub(crate) fn join_all<T>(
    futures: impl IntoIterator<Item = impl Future<Output = T>>,
) -> impl Future<Output = Vec<T>> {
    join_limited(usize::MAX, futures)
}

/// [`join_all`], with no more than `at_once` futures under way.
pub(crate) fn join_limited<T>(
    at_once: usize,
    futures: impl IntoIterator<Item = impl Future<Output = T>>,
) -> impl Future<Output = Vec<T>> {
    join_until(at_once, futures, |_| false)
}

/// [`join_all`], but the first error is returned at once, and the other futures are dropped.
pub(crate) fn try_join_all<T, E>(
    futures: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> impl Future<Output = Result<Vec<T>, E>> {
    try_join_limited(usize::MAX, futures)
}

/// [`try_join_all`], with no more than `at_once` futures under way.
pub(crate) async fn try_join_limited<T, E>(
    at_once: usize,
    futures: impl IntoIterator<Item = impl Future<Output = Result<T, E>>>,
) -> Result<Vec<T>, E> {
    let mut values = Vec::new();
    for result in join_until(at_once, futures, Result::is_err).await {
        values.push(result?);
    }
    Ok(values)
}

/// Awaits the futures until all have ended, or until `ends_all` is true of an output. Returns the
/// outputs that there are by then.
async fn join_until<T>(
    at_once: usize,
    futures: impl IntoIterator<Item = impl Future<Output = T>>,
    ends_all: fn(&T) -> bool,
) -> Vec<T> {
    let slots: &RefCell<Vec<Option<T>>> = &RefCell::default();
    let mut futures = futures.into_iter();
    let mut next_task = || -> Option<Task<'_>> {
        let future = futures.next()?;
        let index = slots.borrow().len();
        slots.borrow_mut().push(None);
        Some(Box::pin(async move {
            let output = future.await;
            let is_last = ends_all(&output);
            slots.borrow_mut()[index] = Some(output);
            if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }))
    };
    run(at_once, &mut next_task).await;
    let mut outputs = Vec::new();
    for slot in slots.borrow_mut().iter_mut() {
        if let Some(output) = slot.take() {
            outputs.push(output);
        }
    }
    outputs
}

/// The one task queue. It has no type parameter, so it is compiled only once.
async fn run<'t>(at_once: usize, next_task: &mut dyn FnMut() -> Option<Task<'t>>) {
    let mut running = stream::iter(std::iter::from_fn(next_task)).buffer_unordered(at_once);
    while let Some(ControlFlow::Continue(())) = running.next().await {}
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{Instant, sleep};

    use super::*;

    /// Ends after this many seconds. It fails if the number is odd.
    async fn after(seconds: u64) -> Result<u64, u64> {
        sleep(Duration::from_secs(seconds)).await;
        if seconds.is_multiple_of(2) { Ok(seconds) } else { Err(seconds) }
    }

    #[tokio::test(start_paused = true)]
    async fn outputs_keep_their_order_and_a_slow_future_holds_only_its_own_place() {
        for (at_once, seconds_taken) in [(usize::MAX, 8), (2, 9), (1, 17)] {
            let start = Instant::now();
            let outputs = join_limited(at_once, [8, 3, 2, 4].map(after)).await;
            assert_eq!(outputs, [Ok(8), Err(3), Ok(2), Ok(4)]);
            assert_eq!(start.elapsed().as_secs(), seconds_taken, "{at_once} at once");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_error_ends_the_others() {
        for (seconds, expected, seconds_taken) in
            [(&[][..], Ok(vec![]), 0), (&[4, 2], Ok(vec![4, 2]), 4), (&[8, 5, 3, 2], Err(3), 3)]
        {
            let start = Instant::now();
            assert_eq!(try_join_all(seconds.iter().copied().map(after)).await, expected);
            assert_eq!(start.elapsed().as_secs(), seconds_taken, "{seconds:?}");
        }
    }
}
