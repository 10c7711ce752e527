// Names every function and constant that the headers of 0.1 declared, with the signatures of 0.1. It stops compiling or
// linking when one of them changes or is no longer exported, so lines may be added here but never edited.
#include <tandem/tandem.h>

#include <iostream>

namespace {

using namespace tandem;
using namespace engine;
using namespace text;
using gguf::Metadata;
using gguf::Value;
using std::optional;
using std::string;
using std::string_view;
using std::vector;
using Tokens = std::span<const Token>;
using Path = std::filesystem::path;

// The volatile copies make the linker resolve each address.
template <class Signature>
void function(Signature* address) {
    [[maybe_unused]] Signature* volatile const kept = address;
}

template <class Class, class Signature>
void method(Signature Class::*address) {
    [[maybe_unused]] Signature Class::*volatile const kept = address;
}

template <class Class, class... Arguments>
void constructor() {
    function<void(Arguments...)>(
        [](Arguments... arguments) { const Class made(std::forward<Arguments>(arguments)...); });
}

static_assert(max_step_rows >= 8 && max_chunk >= 16384 && max_draft_width >= 6 && max_alternatives >= 20);
static_assert(!kEffortNames.empty() && !kJsonObjectFormat.empty() && gguf::kMagic == "GGUF" && gguf::kVersion == 3);
static_assert(gguf::align_up(1, 32) == 32 && gguf::value_type<float>() == gguf::ValueType::F32);
static_assert(engine::Sampling{1, 2, 3, 4, 5, 6, 7, 8}.frequency_penalty == 8 && engine::Sampling{}.temperature == 1);

void options() {
    function<const BuildInfo&()>(build_info);
    function<string_view(engine::PrefillMode)>(engine::name_of);
    function<string_view(Placement)>(engine::name_of);
    function<engine::PrefillMode(string_view)>(engine::parse_prefill_mode);
    function<Placement(string_view)>(parse_placement);
    function<RocmFp2Reading(string_view)>(parse_rocmfp2_reading);
    function<void(const string&, Options&)>(apply_profile);
    function<bool(const Options&)>(asks_for_two_owners);
    function<void(const Options&)>(engine::check);
    function<void(const engine::Sampling&)>(engine::check);
    function<void(const ServingOptions&)>(engine::check);
}

void model_file() {
    constructor<ModelFile, string_view>();
    method<ModelFile, ModelFile() const>(&ModelFile::as_affine);
    method<ModelFile, const string&() const>(&ModelFile::title);
    method<ModelFile, bool() const>(&ModelFile::synthetic);
    method<ModelFile, int() const>(&ModelFile::vocabulary);
    method<ModelFile, int() const>(&ModelFile::max_context);
    method<ModelFile, Checkpoint() const>(&ModelFile::checkpoint);
    method<ModelFile, Tokenizer() const>(&ModelFile::make_tokenizer);
    method<ModelFile, void(Tokens) const>(&ModelFile::check_tokens);
    method<ModelFile, int() const>(&ModelFile::first_selecting_position);
    method<ModelFile, uint64_t(int, optional<int>) const>(&ModelFile::bytes_per_token);
    method<ModelFile, const ModelFile::Contents&() const>(&ModelFile::contents);
}

void loading() {
    function<vector<Path>(const ModelFile&, const Options&)>(input_files);
    constructor<Engine, ModelFile, const Options&>();
    method<Engine, const ModelFile&() const>(&Engine::file);
    method<Engine, const Plan&() const>(&Engine::plan);
    method<Engine, void(Tokens) const>(&Engine::check_prompt);
    method<Engine, void(const std::function<void(uint64_t, uint64_t)>&)>(&Engine::load);
    method<Engine, Session()>(&Engine::open_session);
    method<Engine, double()>(&Engine::measure_read_rate);
    method<Engine, double()>(&Engine::measure_peer_read_rate);
    method<Engine, PlacementReport() const>(&Engine::placement_report);
    method<Engine, string() const>(&Engine::hotness);
    method<Engine, uint64_t() const>(&Engine::device_memory_in_use);
    method<Engine, double()>(&Engine::distinct_experts);
    method<Engine, void(bool)>(&Engine::time_operations);
    method<Engine, vector<engine::OperationTime>()>(&Engine::operation_times);
    using Activity = engine::OwnerActivity;
    method<Activity, Activity(const Activity&) const>(&Activity::since);
    for (auto share : {&Activity::main_route_share, &Activity::borrowed_route_share, &Activity::hot_route_share})
        method<Activity, double() const>(share);
    method<Plan, uint64_t() const>(&Plan::total_bytes);
}

void generating() {
    constructor<Session, std::shared_ptr<Runtime>>();
    constructor<Session, Session&&>();
    method<Session, Tokens() const>(&Session::tokens);
    method<Session, int() const>(&Session::length);
    method<Session, bool(int) const>(&Session::can_truncate);
    method<Session, void(int)>(&Session::truncate);
    method<Session, PrefillReport(Tokens, const PrefillRequest&)>(&Session::prefill);
    method<Session, Tokens(Tokens, const engine::Sampling&, const LogitsCallback&)>(&Session::decode);
    method<Session, Tokens(Tokens, const engine::Sampling&, Draft&)>(&Session::decode_and_draft);
    method<Session, Generation(Tokens, const GenerateRequest&)>(&Session::generate);
    function<Draft(Tokens)>(draft_from_context);
    function<ScoredToken(std::span<const float>, Token, int)>(score);
    constructor<Scheduler, Engine&, const ServingOptions&>();
    method<Scheduler, Ticket(Job, std::shared_ptr<Listener>)>(&Scheduler::submit);
    method<Scheduler, Statistics() const>(&Scheduler::statistics);
    method<Scheduler, void()>(&Scheduler::drain);
    method<Scheduler, void()>(&Scheduler::run);
    method<Scheduler, bool()>(&Scheduler::advance);
    method<Ticket, void() const>(&Ticket::cancel);
    method<Ticket, bool() const>(&Ticket::cancelled);
}

void tokenizing() {
    constructor<Tokenizer, const Metadata&>();
    method<Tokenizer, vector<Token>(string_view, AddedTokens) const>(&Tokenizer::encode);
    method<Tokenizer, string(Tokens) const>(&Tokenizer::decode);
    method<Tokenizer, string_view(Token) const>(&Tokenizer::bytes);
    method<Tokenizer, bool(Token) const>(&Tokenizer::is_added);
    method<Tokenizer, Token(string_view) const>(&Tokenizer::added_token);
    method<Tokenizer, int() const>(&Tokenizer::size);
    method<Tokenizer, Token() const>(&Tokenizer::bos);
    method<Tokenizer, Token() const>(&Tokenizer::eos);
    constructor<Detokenizer, Tokenizer>();
    method<Detokenizer, string(Token)>(&Detokenizer::push);
    method<Detokenizer, string()>(&Detokenizer::finish);
    method<Utf8Stream, string(string_view)>(&Utf8Stream::push);
    method<Utf8Stream, string()>(&Utf8Stream::finish);
}

void chatting() {
    function<optional<Checkpoint>(string_view)>(parse_checkpoint);
    function<string_view(Checkpoint)>(checkpoint_name);
    function<Checkpoint(const Metadata&, const Path&)>(detect_checkpoint);
    function<Thinking(string_view)>(thinking_for_effort);
    function<Prompt(const Tokenizer&, const Conversation&, Checkpoint)>(render_prompt);
    constructor<ReplyParser, const Tokenizer&, const Prompt&, const vector<Tool>&, vector<string>>();
    constructor<ReplyParser, const ReplyParser&>();
    constructor<ReplyParser, ReplyParser&&>();
    method<ReplyParser, ReplyParser&(ReplyParser) noexcept>(&ReplyParser::operator=);
    method<ReplyParser, vector<ReplyEvent>(Token)>(&ReplyParser::push);
    method<ReplyParser, vector<ReplyEvent>()>(&ReplyParser::finish);
    method<ReplyParser, bool() const>(&ReplyParser::done);
    method<ReplyParser, const optional<string>&() const>(&ReplyParser::matched_stop);
    method<ReplyParser, bool() const>(&ReplyParser::reasoning_open);
    method<ReplyParser, int() const>(&ReplyParser::reasoning_tokens);
    using grammar::GuideMaker;
    constructor<GuideMaker, const Tokenizer&>();
    method<GuideMaker, std::shared_ptr<Guide>(const Conversation&, const Prompt&, const grammar::ThinkingRules&) const>(
        &GuideMaker::make);
}

void metadata() {
    function<size_t(gguf::ValueType)>(gguf::element_bytes);
    function<void(string&, const int&)>(gguf::append<int>);
    function<int(const char*)>(gguf::load<int>);
    function<Value(const int&)>(Value::of<int>);
    method<Value, bool() const>(&Value::holds_integers);
    method<Value, bool() const>(&Value::holds_numbers);
    method<Value, int64_t(uint64_t) const>(&Value::integer);
    method<Value, double(uint64_t) const>(&Value::number);
    method<Value, vector<string_view>() const>(&Value::strings);
    method<Value, string() const>(&Value::type_name);
    method<Value, string() const>(&Value::summary);
    method<Metadata, bool(string_view) const>(&Metadata::contains);
    method<Metadata, optional<int64_t>(string_view) const>(&Metadata::integer);
    method<Metadata, optional<double>(string_view) const>(&Metadata::number);
    method<Metadata, optional<bool>(string_view) const>(&Metadata::boolean);
    method<Metadata, optional<string_view>(string_view) const>(&Metadata::string);
    method<Metadata, optional<vector<int64_t>>(string_view) const>(&Metadata::integers);
    method<Metadata, optional<vector<double>>(string_view) const>(&Metadata::numbers);
    method<Metadata, optional<vector<string_view>>(string_view) const>(&Metadata::strings);
    method<Metadata, const vector<Metadata::Entry>&() const>(&Metadata::entries);
    method<Metadata, const Value*(string_view) const>(&Metadata::find);
    method<Metadata, void(string_view, Value)>(&Metadata::set);
    method<Metadata, void(string_view)>(&Metadata::erase);
}

// Each exception must leave the library with its type.
template <class Error>
void expect_to_catch(const std::function<void()>& call) {
    try {
        call();
    } catch (const Error&) {
        std::cout << "caught\n";
    }
}

}  // namespace

int main() try {
    for (const auto part : {options, model_file, loading, generating, tokenizing, chatting, metadata}) part();

    expect_to_catch<InputError>([] { const ModelFile absent("no such file.gguf"); });
    Engine engine(ModelFile("mini"), {.device = "cpu", .threads = 1, .max_context = 16});
    expect_to_catch<RunError>([&] { const Session unloaded = engine.open_session(); });
    engine.load();
    Scheduler scheduler(engine, {});
    scheduler.drain();
    struct Deaf : Listener {
        bool on_token(const ScoredToken& /*scored*/) override { return false; }
        void on_end(const Outcome& /*outcome*/) override {}
    };
    expect_to_catch<QueueFull>([&] { scheduler.submit({.prompt = {1}}, std::make_shared<Deaf>()); });
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
