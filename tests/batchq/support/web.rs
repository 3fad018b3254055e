//! An HTTP server on this machine, for as long as the value lasts.

use axum::Router;
use tokio::{net::TcpListener, runtime::Runtime};

pub struct Web {
    pub url: String,
    _runtime: Runtime,
}

impl Web {
    pub fn serve(router: Router) -> Self {
        Self::serve_at("127.0.0.1", router)
    }

    pub fn serve_at(address: &str, router: Router) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((address, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, _runtime: runtime }
    }
}
