//! The JSON Schema of `batchq.toml`, for editors. It knows keys and types; `batchq check` knows the rest.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::{
    Common, Config, FlowConfig, FolderConfig, HookConfig, ListenerKind, MailboxConfig, OutboxConfig, SubscriptionConfig,
};
use crate::model::FileFormat;

pub fn json() -> Value {
    let mut generator = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null)).into_generator();
    let mut root = Config::json_schema(&mut generator);
    // These sections are read in parts, so their types do not show all of their keys.
    let listener = listener(&mut generator);
    let flow = joined([part::<FlowConfig>, part::<FileFormat>].map(|part| part(&mut generator)));
    let mut definitions = generator.take_definitions(false);
    definitions.extend([("Listener".into(), listener), (FlowConfig::schema_name().into(), flow)]);
    root.insert("definitions".into(), definitions.into());
    generator.transforms_mut().for_each(|transform| transform.transform(&mut root));

    let mut root = root.to_value();
    root["properties"]["listeners"] =
        json!({"type": "object", "additionalProperties": {"$ref": "#/definitions/Listener"}});
    root["properties"]["include"] = json!({
        "description": "Other files of this configuration, or patterns such as common/*.toml. This file's own keys win.",
        "type": "array",
        "items": {"type": "string"},
    });
    // The usual zone is that of whichever system reads the file.
    root["properties"]["timezone"] = json!({"type": "string"});
    root["$schema"] = json!(generator.settings().meta_schema);
    root["title"] = "batchq.toml".into();
    root
}

/// For another kind of file.
pub fn of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(without_null)).into_generator().into_root_schema_for::<T>().to_value()
}

fn listener(generator: &mut SchemaGenerator) -> Value {
    let kinds = <ListenerKind as strum::VariantArray>::VARIANTS.iter().map(|kind| {
        let own = match kind {
            ListenerKind::Manifest | ListenerKind::File => {
                joined([part::<FolderConfig>(generator), part::<FileFormat>(generator)])
            }
            ListenerKind::Table => part::<OutboxConfig>(generator),
            ListenerKind::Http => part::<HookConfig>(generator),
            ListenerKind::Email => part::<MailboxConfig>(generator),
            ListenerKind::Jms => part::<SubscriptionConfig>(generator),
        };
        let mut whole = joined([own, part::<Common>(generator)]);
        whole["properties"]["kind"] = json!({"const": kind.to_string()});
        whole
    });
    json!({"oneOf": kinds.collect::<Vec<_>>()})
}

fn part<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    T::json_schema(generator).to_value()
}

/// A table with the keys of both.
fn joined(parts: [Value; 2]) -> Value {
    let keys = parts.iter().filter_map(|part| part["properties"].as_object()).flat_map(Clone::clone);
    let required = parts.iter().filter_map(|part| part["required"].as_array()).flatten();
    json!({
        "type": "object",
        "properties": serde_json::Map::from_iter(keys),
        "required": Vec::from_iter(required),
        "additionalProperties": false,
    })
}

/// TOML has none, so an editor should offer none.
fn without_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    for key in ["type", "anyOf"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| choice != "null" && choice["type"] != "null");
        }
    }
}
