//! `lonca ui`: one page, on loopback, for whoever has the link.

mod api;
mod entry;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::ops::Range;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use lonca_core::Hash;
use lonca_daemon::random_bytes;
use serde_json::json;

use crate::actions::context::{Context, Selection};
use crate::base::failure::{AtPath, Exit, Result};
use crate::base::output::Output;
use crate::base::rendered::Rendered;

const FILES: [(&str, &str, &str); 3] = [
    ("", "text/html; charset=utf-8", include_str!("../../page/index.html")),
    ("page.css", "text/css; charset=utf-8", include_str!("../../page/dist/page.css")),
    ("page.js", "text/javascript; charset=utf-8", include_str!("../../page/dist/page.js")),
];

/// Below those that the system hands out by itself.
const USUAL_PORTS: Range<u16> = 20_000..32_000;

/// Even markup that got into the page could load nothing and run nothing.
const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; \
         img-src 'self' data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

struct Guard {
    port: u16,
    /// Hashes are compared, so that the time it takes tells nothing of the secret.
    secret_hash: Hash,
}

pub fn serve(context: &mut Context, output: &Output, port: u16) -> Result {
    // Find out now, and not at the first approval, that nobody can sign.
    // A key that is made later must not leave it open who signs.
    let (signer, _) = context.human_key()?;
    let selection = Selection { repo: Some(context.client.repo()?), signer: Some(signer) };
    let [high, low, ..] = context.client.status()?.id.0;
    let place = format!("port {port}");
    // A browser keeps drafts by port, so each repository comes back to one of its own.
    let usual =
        USUAL_PORTS.start + u16::from_be_bytes([high, low]) % (USUAL_PORTS.end - USUAL_PORTS.start);
    let ports = [if port == 0 { usual } else { port }, port];
    let addresses = ports.map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    let listener = TcpListener::bind(&addresses[..]).at(place.as_ref())?;
    let (port, secret) =
        (listener.local_addr().at(place.as_ref())?.port(), Hash(random_bytes()?).to_string());

    let mut routes = Router::new().nest(&format!("/{secret}/api"), api::routes(selection));
    for (name, kind, text) in FILES {
        routes = routes.route(
            &format!("/{secret}/{name}"),
            get(async move || ([(header::CONTENT_TYPE, kind)], text)),
        );
    }
    let guard = Arc::new(Guard { port, secret_hash: Hash::of(secret.as_bytes()) });
    let guarded =
        Router::new().fallback_service(routes).layer(middleware::from_fn_with_state(guard, admit));

    let url = format!("http://127.0.0.1:{port}/{secret}/");
    output.print(Rendered::new(
        json!({ "url": url }),
        format!("{url}\nWhoever has this link can approve as you, until Ctrl-C."),
    ))?;
    let run = || {
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(listener)?, guarded).await
        })
    };
    run().at(place.as_ref()).map(|()| Exit::Done)
}

impl Guard {
    /// Another site can make a browser send requests here, and can point its own name at loopback.
    fn admits(&self, request: &Request) -> bool {
        let text = |name| {
            request
                .headers()
                .get(name)
                .map(|value: &HeaderValue| value.to_str().unwrap_or_default())
        };
        let host = text(header::HOST).unwrap_or_default();
        let is_own_host =
            ["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port));
        let is_own_origin = text(header::ORIGIN)
            .map_or(request.method() == Method::GET, |it| it == format!("http://{host}"));
        let secret = request.uri().path().split('/').nth(1).unwrap_or_default();
        is_own_host && is_own_origin && Hash::of(secret.as_bytes()) == self.secret_hash
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = if guard.admits(&request) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "Open the link that `lonca ui` printed.\n").into_response()
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
