// The calls that each client makes. They are named one by one, since some tools never end, and the default
// argument of one is a URL on the internet.

const GZIP = { data: "data:text/plain,hello" };
const PAGE = { url: "https://example.com/confirm" };

/** Calls that ask no question, and work in every revision. */
export const PLAIN = [
  ["everything_echo", { message: "hi" }],
  ["everything_get-annotated-message", { messageType: "error", includeImage: true }],
  ["everything_get-resource-links", { count: 2 }],
  ["everything_get-resource-reference", { resourceType: "Blob" }],
  ["everything_get-structured-content", { location: "Chicago" }],
  ["everything_get-sum", { a: 1, b: 2 }],
  ["everything_get-tiny-image", {}],
  ["everything_gzip-file-as-resource", GZIP],
  ["everything_gzip-file-as-resource", { ...GZIP, outputType: "resource" }],
  ["everything_trigger-long-running-operation", { duration: 0.2, steps: 2 }],
  ["suite_test_audio_content", {}],
  ["suite_test_multiple_content_types", {}],
  ["suite_test_tool_with_logging", {}],
  ["awkward_list", {}],
  ["awkward_nothing", {}],
  ["awkward_sloppy", {}],
  ["own_picture", {}],
  ["own_steps", { count: 2 }],
  ["flip", { point: { x: 1, y: 2 } }],
  ["edit", { id: 1 }],
];

/** Calls that ask for roots or for a reply from a model, which every revision has. */
export const ASKING = [
  ["everything_get-roots-list", {}],
  ["everything_trigger-sampling-request", { prompt: "Hi" }],
  ["own_survey", {}],
  ["survey", {}],
];

/** Calls that ask the user, which fail before 2025-06-18. */
export const ELICITING = [
  ["everything_trigger-elicitation-request", {}],
  ["everything_trigger-url-elicitation", PAGE],
  ["everything_trigger-url-elicitation", { ...PAGE, errorPath: true }],
  ["suite_test_elicitation_sep1034_defaults", {}],
  ["suite_test_elicitation_sep1330_enums", {}],
  ["own_enrol", {}],
  ["interview", {}],
  ["delete", { id: "7" }],
];

export const FAILING = [
  ["refuse", {}],
  ["explode", {}],
  ["add", { a: "one" }],
  ["everything_echo", {}],
  ["unknown", {}],
];

export const PROMPTS = [
  ["everything_simple-prompt", {}],
  ["everything_resource-prompt", { resourceType: "Text", resourceId: "1" }],
  ["suite_test_prompt_with_image", {}],
  ["awkward_sloppy", {}],
  ["review", { code: "x", tone: "blunt" }],
];

export const URIS = ["demo://resource/dynamic/blob/1", "test://static-binary", "odd://1", "notes://1", "map://origin"];
