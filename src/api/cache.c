#include "runtime/cache/executable_cache.h"
#include "runtime/cache/write_back.h"
#include "runtime/client.h"

sy_status sy_cache_configure(sy_client *client, const sy_cache_options *options) {
  write_back_flush(); // What waits belongs in the directory that it was compiled under.
  return executable_cache_configure(client->cache, options ? options : &(sy_cache_options){0});
}

void sy_cache_clear(sy_client *client) { executable_cache_clear(client->cache); }

void sy_cache_flush(void) { write_back_flush(); }

sy_cache_stats sy_client_cache_stats(sy_client *client) {
  return executable_cache_stats(client->cache);
}
