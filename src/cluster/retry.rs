//! Repeats a read followed by a guarded write, until it holds.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::cluster::ApiError;

/// A conflict or a lost reply is settled by the next attempt's read.
pub async fn retry<T>(
    patience: Duration,
    mut attempt: impl AsyncFnMut() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let (started, mut failures) = (Instant::now(), 0);
    loop {
        let left = patience.saturating_sub(started.elapsed());
        match timeout(left, attempt()).await.or(Err(ApiError::TimedOut(patience)))? {
            Err(error)
                if (error.is_transient() || matches!(error.code(), Some(404 | 409)))
                    && started.elapsed() + error.backoff(failures) < patience =>
            {
                sleep(error.backoff(failures)).await;
                failures += 1;
            }
            outcome => return outcome,
        }
    }
}
