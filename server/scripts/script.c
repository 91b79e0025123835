#include "server/scripts/script.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/sha1.h>

struct script_id script_id_of(struct bytes text)
{
    struct sha1_ctx context;
    uint8_t digest[SHA1_DIGEST_SIZE];
    sha1_init(&context);
    sha1_update(&context, text.size, (const uint8_t *)text.data);
    sha1_digest(&context, sizeof digest, digest);
    struct script_id id;
    base16_encode_update(id.text, sizeof digest, digest);
    return id;
}

bool script_id_parse(struct bytes text, struct script_id *id)
{
    if (text.size != SCRIPT_ID_SIZE)
        return false;
    for (size_t i = 0; i < SCRIPT_ID_SIZE; i++)
        id->text[i] = (char)(text.data[i] | (text.data[i] >= 'A' ? 'a' - 'A' : 0));
    return true;
}

/* Tokens. The text need not be valid Lua, since the compiler judges it afterwards. Each of these
 * functions is given the text that remains, and returns the size of what begins it. */

static bool begins_with(struct bytes text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static struct bytes after(struct bytes text, size_t size)
{
    return (struct bytes){text.data + size, text.size - size};
}

static size_t count_equals_signs(struct bytes text)
{
    size_t n = 0;
    while (n < text.size && text.data[n] == '=')
        n++;
    return n;
}

/* "[[...]]", or "[==[...]==]" at any level. Returns 0 if the text does not begin with one. */
static size_t long_bracket_size(struct bytes text)
{
    if (!begins_with(text, "["))
        return 0;
    const size_t level = count_equals_signs(after(text, 1));
    if (!begins_with(after(text, 1 + level), "["))
        return 0;
    for (size_t i = level + 2; i < text.size; i++) {
        if (text.data[i] == ']' && count_equals_signs(after(text, i + 1)) == level &&
            begins_with(after(text, i + 1 + level), "]"))
            return i + level + 2;
    }
    return text.size;
}

static size_t line_size(struct bytes text)
{
    size_t size = 0;
    while (size < text.size && text.data[size] != '\n' && text.data[size] != '\r')
        size++;
    return size;
}

static size_t quotation_size(struct bytes text)
{
    size_t i = 1;
    while (i < text.size && text.data[i] != text.data[0])
        i += text.data[i] == '\\' ? 2 : 1;
    return min_u64(i + 1, text.size);
}

/* A name or a number. A number takes in any dots that follow it, as it does for the compiler. */
static size_t word_size(struct bytes text)
{
    const bool is_number = isdigit((unsigned char)text.data[0]);
    size_t size = 0;
    while (size < text.size && (isalnum((unsigned char)text.data[size]) || text.data[size] == '_' ||
                                (is_number && text.data[size] == '.')))
        size++;
    return size;
}

/* A comment and a character of white space are tokens too. */
static size_t token_size(struct bytes text)
{
    if (begins_with(text, "--")) {
        const size_t size = long_bracket_size(after(text, 2));
        return size > 0 ? 2 + size : line_size(text);
    }
    if (text.data[0] == '"' || text.data[0] == '\'')
        return quotation_size(text);
    if (begins_with(text, ".."))
        return begins_with(text, "...") ? 3 : 2;
    return max_u64(max_u64(long_bracket_size(text), word_size(text)), 1);
}

/* The proof that a script runs one command at most: it reaches the library only as `redis.name`, it
 * has one `redis.call(` or `redis.pcall(`, and nothing can take it back to that place. */

struct proof {
    enum { EXPECT_ANY, EXPECT_DOT, EXPECT_MEMBER, EXPECT_PARENTHESIS } expected;
    size_t n_calls;
    size_t depth;        /* Of the open blocks. */
    size_t repeat_depth; /* Of the outermost open loop or function; 0 if there is none. */
    bool awaits_do;      /* The next `do` belongs to a loop that is open already. */
    bool has_failed;
};

static bool is(struct bytes token, const char *word)
{
    return bytes_equal(token, bytes_of(word));
}

static void follow_blocks(struct proof *proof, struct bytes token)
{
    const bool is_loop = is(token, "for") || is(token, "while");
    if (is_loop || is(token, "function")) {
        proof->has_failed |= proof->awaits_do;
        proof->awaits_do = is_loop;
        proof->depth++;
        if (proof->repeat_depth == 0)
            proof->repeat_depth = proof->depth;
    } else if (is(token, "do") && proof->awaits_do) {
        proof->awaits_do = false;
    } else if (is(token, "do") || is(token, "if")) {
        proof->depth++;
    } else if (is(token, "end") && proof->depth-- == proof->repeat_depth) {
        proof->repeat_depth = 0;
    }
    proof->has_failed |= is(token, "goto") || (is(token, "repeat") && proof->n_calls == 0);
}

static void follow_calls(struct proof *proof, struct bytes token)
{
    switch (proof->expected) {
    case EXPECT_ANY:
        proof->has_failed |= is(token, "_G") || is(token, "_ENV");
        proof->expected = is(token, "redis") ? EXPECT_DOT : EXPECT_ANY;
        break;
    case EXPECT_DOT:
        proof->has_failed |= !is(token, ".");
        proof->expected = EXPECT_MEMBER;
        break;
    case EXPECT_MEMBER:
        proof->expected = is(token, "call") || is(token, "pcall") ? EXPECT_PARENTHESIS : EXPECT_ANY;
        break;
    case EXPECT_PARENTHESIS:
        proof->has_failed |= !is(token, "(") || proof->repeat_depth != 0 || ++proof->n_calls > 1;
        proof->expected = EXPECT_ANY;
        break;
    }
}

struct script_traits script_translate(struct bytes text, struct buffer *out)
{
    const size_t header_size = begins_with(text, "#!lua") ? line_size(text) : 0;
    const bool is_read_only = memmem(text.data, header_size, "no-writes", strlen("no-writes"));
    struct proof proof = {0};
    for (text = after(text, header_size); text.size > 0;) {
        struct bytes token = {text.data, token_size(text)};
        text = after(text, token.size);
        if (!isspace((unsigned char)token.data[0]) && !begins_with(token, "--")) {
            follow_blocks(&proof, token);
            follow_calls(&proof, token);
        }
        if (is(token, ".."))
            token = bytes_of("<<" SCRIPT_JOINER "<<");
        buffer_append(out, token.data, token.size);
    }
    return (struct script_traits){is_read_only, !proof.has_failed};
}
