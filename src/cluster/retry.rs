//! The one loop that repeats a request after a failure.

use std::time::Duration;

use tokio::time::{self, Instant};

use crate::cluster::ApiError;

/// Repeats a read followed by a guarded write while the server is away or reports a conflict. A
/// conflict or a lost reply is settled by the next attempt's read. An attempt that is under way at
/// the timeout is cut off.
pub async fn retry<T>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let started = Instant::now();
    let attempt_in_time = async || {
        let time_left = timeout.saturating_sub(started.elapsed());
        time::timeout(time_left, attempt()).await.unwrap_or(Err(ApiError::TimedOut(timeout)))
    };
    let mut failures = 0;
    let backoff = |error: &ApiError| {
        let may_pass = error.is_transient() || matches!(error.code(), Some(404 | 409));
        let delay = error.backoff(failures);
        failures += 1;
        may_pass.then_some(delay)
    };
    retry_with(timeout, attempt_in_time, backoff).await
}

/// Repeats the attempt until it succeeds. For each error, `delay_after` gives the time to wait before
/// the next attempt, or `None` if the error is final. No attempt starts after the timeout.
pub async fn retry_with<T, E>(
    timeout: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, E>,
    mut delay_after: impl FnMut(&E) -> Option<Duration>,
) -> Result<T, E> {
    let started = Instant::now();
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match delay_after(&error) {
            Some(delay) if started.elapsed().saturating_add(delay) < timeout => {
                time::sleep(delay).await;
            }
            _ => return Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn attempts_end_with_a_success_a_final_error_or_the_timeout() {
        for (results, expected, attempts) in [
            (&[Err("away"), Ok(())][..], Ok(()), 2),
            (&[Err("away"), Err("refused"), Ok(())], Err("refused"), 2),
            (&[Err("away"); 9], Err("away"), 4),
        ] {
            let mut rest = results.iter();
            let attempt = async || *rest.next().unwrap();
            let delay = |error: &&str| (*error == "away").then_some(Duration::from_secs(3));
            assert_eq!(retry_with(Duration::from_secs(10), attempt, delay).await, expected);
            assert_eq!(results.len() - rest.len(), attempts, "{results:?}");
        }
    }
}
