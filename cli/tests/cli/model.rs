//! A scripted model on loopback, which speaks the three makers' protocols.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// A tool's name, and its input.
pub type Step = (String, Value);

pub struct Model {
    pub port: u16,
    /// The body of each request.
    pub requests: Arc<Mutex<Vec<Value>>>,
}

impl Model {
    /// Answers each turn with the next call of the script, and then with a word.
    pub fn start(script: Vec<Step>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let requests = Arc::clone(&model.requests);
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (script, requests) = (script.clone(), Arc::clone(&requests));
                std::thread::spawn(move || serve(&client, &script, &requests));
            }
        });
        model
    }

    /// All that the harness has sent.
    pub fn heard(&self) -> String {
        self.requests.lock().unwrap().iter().map(Value::to_string).collect()
    }
}

fn serve(mut client: &TcpStream, script: &[Step], requests: &Mutex<Vec<Value>>) -> Option<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let length =
        head.iter().find_map(|it| it.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let text = body.to_string();
    // A request without tools is the harness's own business, such as a title or a summary.
    let has_tools =
        body["tools"].as_array().is_some_and(|it| !it.is_empty()) && text.contains("propose");
    let next = |marks: &[&str]| {
        let turn: usize = marks.iter().map(|mark| text.matches(mark).count()).sum();
        (turn, script.get(turn).filter(|_| has_tools))
    };
    let events = match head.first()? {
        line if line.contains("/v1/messages?") || line.contains("/v1/messages ") => {
            anthropic(next(&[r#""type":"tool_result""#]))
        }
        line if line.starts_with("POST") && line.contains("/responses") => openai(next(&[
            r#""type":"function_call_output""#,
            r#""type":"custom_tool_call_output""#,
        ])),
        line if line.contains(":streamGenerateContent") => {
            vec![google(next(&[r#""functionResponse""#]).1)]
        }
        line => {
            let reply = match line {
                _ if line.contains(":generateContent") => google(None),
                _ if line.starts_with("POST /v1/chat/completions ") => {
                    requests.lock().unwrap().push(body);
                    json!({ "choices": [{ "message": { "content": "Approve it.\u{1b}[2J" } }] })
                }
                _ => json!({}),
            }
            .to_string();
            return write!(client, "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{reply}", reply.len()).ok();
        }
    };
    requests.lock().unwrap().push(body);
    let named = |event: &Value| {
        event["type"].as_str().map(|it| format!("event: {it}\n")).unwrap_or_default()
    };
    let stream: String =
        events.iter().map(|event| format!("{}data: {event}\n\n", named(event))).collect();
    write!(
        client,
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n{stream}"
    )
    .ok()
}

fn anthropic((turn, step): (usize, Option<&Step>)) -> Vec<Value> {
    let (block, delta, stop) = match step {
        Some((name, input)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{turn}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
        None => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": "Done." }),
            "end_turn",
        ),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    vec![
        json!({ "type": "message_start", "message": { "id": format!("msg_{turn}"), "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}

fn openai((turn, step): (usize, Option<&Step>)) -> Vec<Value> {
    let id = format!("call_{turn}");
    let item = match step {
        Some((name, Value::String(input))) => {
            json!({ "type": "custom_tool_call", "call_id": id, "name": name, "input": input })
        }
        Some((name, input)) => {
            let (namespace, name) = name
                .rsplit_once("__")
                .map_or((None, name.as_str()), |(space, name)| (Some(space), name));
            json!({ "type": "function_call", "call_id": id, "namespace": namespace, "name": name, "arguments": input.to_string() })
        }
        None => {
            json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": "Done." }] })
        }
    };
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id } }),
    ]
}

fn google(step: Option<&Step>) -> Value {
    let part = step.map_or(
        json!({ "text": "Done." }),
        |(name, args)| json!({ "functionCall": { "name": name, "args": args } }),
    );
    json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] })
}
