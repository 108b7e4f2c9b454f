//! Who the server takes a request to come from.

use k8s_openapi::api::authentication::v1::SelfSubjectReviewStatus;
use serde::Deserialize;
use serde_json::json;

use super::subject::Subject;
use crate::cluster::{ApiError, Client, Request};

/// The reply to a SelfSubjectReview, in either of its versions.
#[derive(Default, Deserialize)]
#[serde(default)]
struct SelfReview {
    status: SelfSubjectReviewStatus,
}

/// The caller, as impersonated. `None` only where the server lacks SelfSubjectReview (before 1.27)
/// and refuses the caller nothing.
pub async fn caller(server: &Client) -> Result<Option<Subject>, ApiError> {
    identify(server, None).await
}

/// Who the server sees when the caller impersonates `impersonated`.
pub(crate) async fn identify(
    server: &Client,
    impersonated: Option<&Subject>,
) -> Result<Option<Subject>, ApiError> {
    for version in ["v1", "v1beta1"] {
        let path = format!("/apis/authentication.k8s.io/{version}/selfsubjectreviews");
        let body = json!({"apiVersion": format!("authentication.k8s.io/{version}"), "kind": "SelfSubjectReview"});
        match server
            .read_as::<SelfReview>(&impersonating(Request::post(&path, &body), impersonated))
            .await
        {
            Ok(review) => {
                let info = review.status.user_info.unwrap_or_default();
                if let Some(user) = info.username.filter(|name| !name.is_empty()) {
                    return Ok(Some(Subject {
                        user,
                        groups: info.groups.into_iter().flatten().collect(),
                    }));
                }
            }
            Err(ApiError::Refused(status)) if status.code == 403 => {
                if let Some(subject) = user_in_refusal(&status.message) {
                    return Ok(Some(subject));
                }
            }
            Err(error) if error.code() == Some(404) => {}
            Err(error) => return Err(error),
        }
    }
    // Ask for a path that does not exist. The refusal names the user, and only a role with
    // wildcards is not refused.
    match server.read(&impersonating(Request::get("/kubectl-safeops-whoami"), impersonated)).await {
        Err(ApiError::Refused(status)) => Ok(user_in_refusal(&status.message)),
        Err(error) => Err(error),
        Ok(_) => Ok(None),
    }
}

fn user_in_refusal(refusal: &str) -> Option<Subject> {
    let (user, _) = refusal.split_once("User \"")?.1.split_once("\" cannot ")?;
    Some(Subject::user(user))
}

/// The request with the headers that impersonate `subject`, if there is one. Any group header makes
/// the server drop a service account's own groups, so either all of them are sent or none.
pub fn impersonating(request: Request, subject: Option<&Subject>) -> Request {
    let Some(subject) = subject else { return request };
    let implied = Subject::user(&subject.user).groups;
    let is_sent = |group: &&String| {
        subject.has_explicit_groups()
            && (!implied.contains(*group) || group.starts_with("system:serviceaccounts"))
    };
    let mut request = request.header("impersonate-user", &subject.user);
    for group in subject.groups.iter().filter(is_sent) {
        request = request.header("impersonate-group", group);
    }
    request
}
