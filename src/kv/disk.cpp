#include "kv/disk.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "base/format.h"

namespace tandem::kv {
namespace {

namespace fs = std::filesystem;

// Each entry's tokens stay in memory, and each waiting write holds its state there.
constexpr size_t most_disk_entries = 512;
constexpr int most_waiting_writes = 32;

void delete_file(const fs::path& path) {
    std::error_code absent;
    fs::remove(path, absent);
}

std::string why_foreign(const Origin& found, const Origin& own) {
    if (found.model != own.model) return "another model";
    if (found.settings != own.settings) return "another kind of device, prefill mode or expert top-k";
    return found.arithmetic != own.arithmetic ? "other arithmetic or another drafter" : "";
}

}  // namespace

Disk::Disk(std::unique_ptr<Folder> folder, uint64_t budget, const Origin& origin, StateSpec spec, Log log)
    : folder_(std::move(folder)),
      files_(folder_->path()),
      origin_(origin),
      spec_(std::move(spec)),
      log_(std::move(log)),
      catalogue_(budget, most_disk_entries) {
    scan();
    writer_ = std::thread([this] { work(); });
}

Disk::~Disk() {
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    changed_.notify_all();
    writer_.join();
}

void Disk::scan() {
    std::set<fs::path> pages;
    std::vector<std::pair<fs::file_time_type, fs::path>> entries;
    for (const fs::directory_entry& file : fs::directory_iterator(files_.folder())) {
        std::error_code unknown;
        const fs::path kind = file.path().extension();
        if (kind == ".partial") delete_file(file.path());
        if (kind == ".page") pages.insert(file.path());
        if (kind == ".entry") entries.emplace_back(file.last_write_time(unknown), file.path());
    }
    std::ranges::sort(entries);
    bool knows_all = true;
    for (const auto& [time, path] : entries) {
        try {
            auto [entry, origin] = files_.read_entry(path);
            for (const Digest& page : entry.prefix->pages)
                if (!pages.contains(files_.page_path(page))) throw Damaged(display_name(path) + " has lost a page");
            entry.foreign = why_foreign(origin, origin_);
            entry.stale =
                !entry.foreign.empty() && origin.model == origin_.model && origin.settings == origin_.settings;
            catalogue_.visit(*entry.prefix);
            for (const Removed& removed : catalogue_.add(std::move(entry)))
                delete_file(files_.entry_path(removed.entry.prefix->name));
        } catch (const Damaged& error) {
            log_(fmt::format("cache: {}; it is deleted", error.what()));
            delete_file(path);
        } catch (const std::runtime_error& error) {
            log_(fmt::format("cache: {}; it is left out", error.what()));
            knows_all = false;
        }
    }
    std::map<std::string, int> foreign;
    for (const Entry& entry : catalogue_.entries()) {
        for (const Digest& page : entry.prefix->pages) pages.erase(files_.page_path(page));
        if (!entry.foreign.empty()) ++foreign[entry.foreign + (entry.stale ? ", and will be rebuilt" : "")];
    }
    if (knows_all) std::ranges::for_each(pages, delete_file);

    log_(fmt::format("cache: {} entries of {} in {}", catalogue_.entries().size(), format_bytes(catalogue_.bytes()),
                     display_name(files_.folder())));
    for (const auto& [reason, count] : foreign) log_(fmt::format("cache: {} of them are from {}", count, reason));
}

void Disk::visit(const Prefix& prompt) {
    const std::lock_guard lock(mutex_);
    catalogue_.visit(prompt);
    queue_.emplace_back([this] { forget_missing(); });
    changed_.notify_all();
}

// An entry that still has its state is yet to be written. A missing page is found when it is read.
void Disk::forget_missing() {
    const auto is_written = [](const Entry* entry) { return entry != nullptr && !entry->state; };
    std::vector<Digest> names = inspect([&](const Catalogue& catalogue) {
        std::vector<Digest> written;
        for (const Entry& entry : catalogue.entries())
            if (is_written(&entry)) written.push_back(entry.prefix->name);
        return written;
    });
    if (folder_->is_held())
        std::erase_if(names, [&](const Digest& name) {
            std::error_code unknown;
            return fs::exists(files_.entry_path(name), unknown) || unknown;
        });
    if (names.empty()) return;
    log_(fmt::format("cache: {} entries were removed from {}", names.size(), display_name(files_.folder())));
    const std::lock_guard lock(mutex_);
    for (const Digest& name : names)
        if (is_written(catalogue_.find(name))) delete_later({catalogue_.remove(name)});
}

bool Disk::renew(const Digest& name, Mark mark) {
    const std::lock_guard lock(mutex_);
    if (catalogue_.find(name) == nullptr) return false;
    catalogue_.renew(name, mark);
    // The file's time is what the next start knows of its use.
    queue_.emplace_back([this, path = files_.entry_path(name)] {
        std::error_code absent;
        if (folder_->is_held()) fs::last_write_time(path, fs::file_time_type::clock::now(), absent);
    });
    changed_.notify_all();
    return true;
}

void Disk::put(Entry entry, bool insist) {
    const std::lock_guard lock(mutex_);
    if (waiting_writes_ >= most_waiting_writes && !insist) return;
    entry.own_bytes = entry_file_bytes(entry.length(), entry.state->rest.size());
    entry.page_bytes = page_file_bytes(spec_.page_bytes());
    delete_later(catalogue_.add(entry));
    if (catalogue_.find(entry.prefix->name) == nullptr) return;
    ++waiting_writes_;
    queue_.emplace_back([this, entry] { write(entry); });
    changed_.notify_all();
}

// The lock must be held.
void Disk::delete_later(const std::vector<Removed>& removed) {
    std::vector<fs::path> paths;
    for (const Removed& each : removed) {
        paths.push_back(files_.entry_path(each.entry.prefix->name));
        for (const Digest& page : each.pages) paths.push_back(files_.page_path(page));
    }
    if (paths.empty()) return;
    queue_.emplace_back([this, paths] {
        if (folder_->is_held()) std::ranges::for_each(paths, delete_file);
    });
    changed_.notify_all();
}

void Disk::remove(const Digest& name) {
    const std::lock_guard lock(mutex_);
    if (catalogue_.find(name) != nullptr) delete_later({catalogue_.remove(name)});
}

// Pages go first, so an entry that exists is whole.
void Disk::write(const Entry& entry) {
    const Prefix& prefix = *entry.prefix;
    try {
        if (!folder_->is_held()) {
            forget_missing();
            folder_->acquire();
            log_(fmt::format("cache: {} was removed, and has been made again", display_name(files_.folder())));
        }
        for (size_t i = 0; i < prefix.pages.size(); ++i)
            if (!fs::exists(files_.page_path(prefix.pages[i])))
                files_.write_page(prefix.pages[i], *entry.state->pages[i]);
        files_.write_entry(entry, origin_);
        failing_ = false;
    } catch (const std::runtime_error& error) {
        if (!std::exchange(failing_, true))
            log_(fmt::format("cache: {}; entries stay in memory only while that lasts", error.what()));
        remove(prefix.name);
    }
    const std::lock_guard lock(mutex_);
    --waiting_writes_;
    // If it was removed and put again meanwhile, it needs that state until its own write.
    if (const Entry* listed = catalogue_.find(prefix.name); listed != nullptr && listed->state == entry.state)
        catalogue_.drop_state(prefix.name);
}

State Disk::load(const Entry& entry, int length, std::span<const SavedPage> known) {
    if (entry.state) return entry.state;
    const Prefix& prefix = *entry.prefix;
    const auto state = std::make_shared<SavedState>();
    state->length = entry.length();
    state->earliest = entry.earliest;
    const size_t needed = std::min<size_t>(prefix.pages.size(), divide_up(length, ops::page_tokens));
    state->pages.assign(known.begin(), known.end());
    try {
        while (state->pages.size() < needed)
            state->pages.push_back(files_.read_page(prefix.pages[state->pages.size()], spec_.page_bytes()));
        state->rest = files_.read_rest(entry, spec_);
        return state;
    } catch (const Damaged& error) {
        log_(fmt::format("cache: {}; it is deleted", error.what()));
    } catch (const std::runtime_error& error) {
        log_(fmt::format("cache: {}", error.what()));
        return nullptr;
    }
    // A bad page takes every entry that has it along, so that it is deleted and written anew.
    const size_t bad = state->pages.size() < needed ? state->pages.size() : prefix.pages.size();
    const std::vector<Digest> doomed = inspect([&](const Catalogue& catalogue) {
        std::vector<Digest> names{prefix.name};
        for (const Entry& other : catalogue.entries())
            if (bad < std::min(prefix.pages.size(), other.prefix->pages.size()) &&
                other.prefix->pages[bad] == prefix.pages[bad])
                names.push_back(other.prefix->name);
        return names;
    });
    for (const Digest& name : doomed) remove(name);
    return nullptr;
}

void Disk::wait() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return queue_.empty(); });
}

void Disk::work() {
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, [this] { return closing_ || !queue_.empty(); });
        if (queue_.empty()) return;
        std::function<void()> job = std::move(queue_.front());
        lock.unlock();
        std::exchange(job, nullptr)();
        lock.lock();
        queue_.pop_front();
        changed_.notify_all();
    }
}

}  // namespace tandem::kv
