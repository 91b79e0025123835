/* The Lua behind engine_log.h. script_call.h gives the conventions. */
#ifndef SERVER_FLEET_SCRIPTS_H
#define SERVER_FLEET_SCRIPTS_H

extern const char script_inspect[];
extern const char script_create[];
extern const char script_upgrade[];
extern const char script_reserve[];
extern const char script_seed[];
extern const char script_append[];
extern const char script_heartbeat[];
extern const char script_begin_checkpoint[];
extern const char script_commit_checkpoint[];
extern const char script_put_chunk[];

#endif
