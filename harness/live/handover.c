#include "live/handover.h"

#include "base/json.h"
#include "base/text_file.h"
#include "report/result_file.h"

#define HANDOVER_REQUEST "request.json"
#define SCENARIO_MAX_BYTES ((size_t)1 << 30)

/* A path need not be UTF-8, which JSON's strings must be. */
static json_t *bytes_to_json(const char *text)
{
    json_t *bytes = json_array();

    for (; text && *text; text++)
        json_array_append_new(bytes, json_integer((unsigned char)*text));
    return bytes;
}

static char *bytes_from_json(const json_t *bytes)
{
    char *text = memory_zeroed(json_array_size(bytes) + 1, 1);

    for (size_t i = 0; i < json_array_size(bytes); i++)
        text[i] = (char)json_integer_value(json_array_get(bytes, i));
    return text;
}

static json_t *request_to_json(const struct run_request *request)
{
    const struct replay_options *replay = &request->replay;
    char *folder = request->folder ? realpath(request->folder, NULL) : NULL;
    json_t *captured = json_array();

    for (size_t i = 0; i < request->captured_count; i++)
        json_array_append_new(captured, json_integer(request->captured_nodes[i]));

    json_t *json = json_pack(
        "{so so so sI sf si si sb sf sI sf sI si}", "name", bytes_to_json(request->scenario->name),
        "folder", bytes_to_json(folder), "captured", captured, "seed", (json_int_t)request->seed,
        "slowdown", request->slowdown, "lcores", (int)request->threads, "recording",
        request->recording ? recording_fd(request->recording) : -1, "topspeed", replay->topspeed,
        "multiplier", replay->multiplier, "loops", (json_int_t)replay->loops, "gaps", replay->gaps,
        "copies", (json_int_t)replay->copies, "dscp", replay->dscp);

    free(folder);
    return memory_checked(json);
}

enum part {
    PART_SCENARIO,
    PART_HOSTS,
    PART_REQUEST
};

static bool write_part(const struct run_request *request, const char *folder, enum part part,
                       struct error *error)
{
    static const char *const names[] = {HANDOVER_SCENARIO, HANDOVER_HOSTS, HANDOVER_REQUEST};
    FILE *out = result_file_create(folder, names[part], error);

    if (!out)
        return false;
    if (part == PART_SCENARIO) {
        scenario_write(request->scenario, out);
    } else if (part == PART_HOSTS) {
        placement_write(request->placement, request->topology, out);
    } else {
        json_t *json = request_to_json(request);

        json_dumpf(json, out, 0);
        json_decref(json);
    }
    return result_file_finish(out, names[part], error);
}

bool handover_write(const struct run_request *request, const char *folder, struct error *error)
{
    return write_part(request, folder, PART_SCENARIO, error) &&
           (!request->recording || write_part(request, folder, PART_HOSTS, error)) &&
           write_part(request, folder, PART_REQUEST, error);
}

static void read_options(struct handover *handover, const json_t *json)
{
    const json_t *captured = json_object_get(json, "captured");

    for (size_t i = 0; i < json_array_size(captured); i++)
        ARRAY_PUSH(&handover->captured, (uint32_t)json_integer_value(json_array_get(captured, i)));
    handover->folder = bytes_from_json(json_object_get(json, "folder"));
    handover->request = (struct run_request){
        .seed = (uint64_t)json_integer_in(json, "seed"),
        .replay = {.topspeed = json_flag_in(json, "topspeed"),
                   .multiplier = json_number_in(json, "multiplier"),
                   .loops = (uint32_t)json_integer_in(json, "loops"),
                   .gaps = json_number_in(json, "gaps"),
                   .copies = (uint32_t)json_integer_in(json, "copies"),
                   .dscp = (int)json_integer_in(json, "dscp")},
        .live = true,
        .slowdown = json_number_in(json, "slowdown"),
        .threads = (uint32_t)json_integer_in(json, "lcores"),
        .folder = *handover->folder ? handover->folder : NULL,
        .captured_nodes = handover->captured.items,
        .captured_count = handover->captured.count,
    };
}

static bool read_fabric(struct handover *handover, const json_t *json, struct error *error)
{
    char *text = text_file_read(HANDOVER_SCENARIO, SCENARIO_MAX_BYTES, error);
    char *name = bytes_from_json(json_object_get(json, "name"));

    handover->scenario = text ? scenario_parse(name, text, NULL, 0, error) : NULL;
    handover->topology = handover->scenario ? topology_build(handover->scenario, error) : NULL;
    handover->request.scenario = handover->scenario;
    handover->request.topology = handover->topology;
    free(name);
    free(text);
    return handover->topology;
}

static bool read_recording(struct handover *handover, int fd, struct error *error)
{
    handover->recording = recording_open(fd, error);
    if (!handover->recording)
        return false;

    const struct recording_facts *facts = recording_facts(handover->recording);

    handover->request.recording = handover->recording;
    handover->request.placement = &handover->placement;
    return placement_from_file(&handover->placement, handover->topology, facts->addresses,
                               facts->address_count, HANDOVER_HOSTS, error);
}

bool handover_read(struct handover *handover, struct error *error)
{
    json_error_t problem;
    json_t *json = json_load_file(HANDOVER_REQUEST, 0, &problem);
    int fd = (int)json_integer_in(json, "recording");

    *handover = (struct handover){0};
    if (!json)
        return FAILED(error, "%s; this program is for `railfab --live` to start", problem.text);
    read_options(handover, json);

    bool read =
        read_fabric(handover, json, error) && (fd < 0 || read_recording(handover, fd, error));

    json_decref(json);
    return read;
}

void handover_free(struct handover *handover)
{
    placement_free(&handover->placement);
    if (handover->recording)
        recording_free(handover->recording);
    if (handover->topology)
        topology_free(handover->topology);
    if (handover->scenario)
        scenario_free(handover->scenario);
    free(handover->captured.items);
    free(handover->folder);
}
