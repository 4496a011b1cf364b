"""The OPC UA server: the registers' values by name, with bad quality where they are unknown, and the same writes."""

from __future__ import annotations

import asyncio
import hmac
import logging
import math
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import datetime, timezone
from typing import Any

from asyncua import Server, ua
from asyncua.server.address_space import AttributeService
from asyncua.server.user_managers import User, UserRole
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from runtime.errors import InputError
from sdk.monitor.camera import Camera
from sdk.monitor.config import OpcUaConfig
from sdk.monitor.outputs.values import WRITES, named_values
from sdk.monitor.storage.events import EventLog

NAMESPACE = "urn:coal-edge"
_UPDATE_SECONDS = 0.05
_TYPES = {bool: ua.VariantType.Boolean, int: ua.VariantType.Int32, float: ua.VariantType.Double}
_TYPES[str] = ua.VariantType.String
_POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
]


def _read_security(config: OpcUaConfig) -> tuple[bytes, bytes, str] | None:
    """The certificate and its key as DER, and the application's URI, which clients compare with the certificate's."""
    if not (config.certificate and config.private_key):
        return None
    try:
        certificate = x509.load_pem_x509_certificate(config.certificate.read_bytes())
        key = serialization.load_pem_private_key(config.private_key.read_bytes(), None)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        (uri,) = names.get_values_for_type(x509.UniformResourceIdentifier)
    except (OSError, TypeError, ValueError, x509.ExtensionNotFound) as error:
        raise InputError(
            "opcua: certificate and private_key must be PEM files, the key with no passphrase and the certificate "
            f"with one URI among its alternative names ({error})"
        ) from error
    if key.public_key() != certificate.public_key():
        raise InputError("opcua.private_key is not the key of opcua.certificate")
    der = serialization.Encoding.DER
    key_bytes = key.private_bytes(der, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(der), key_bytes, uri


def try_security(config: OpcUaConfig) -> str:
    return f"encrypted, as {security[2]}" if (security := _read_security(config)) else "not encrypted, on loopback"


class _Users:
    """With no login in the config, anyone on loopback may read, and nobody may write."""

    def __init__(self, config: OpcUaConfig) -> None:
        self._config = config

    def get_user(self, server: Any, username: str | None = None, password: str | None = None, **_: Any) -> User | None:
        config = self._config
        if not config.password:
            return User(UserRole.User)
        matches = hmac.compare_digest((password or "").encode(), config.password.get_secret_value().encode())
        return User(UserRole.User, username) if matches and username == config.username else None


class _Writes(AttributeService):
    """A client's write goes to the camera and is not stored, so that its refusal is the write's own result."""

    def __init__(self, address_space: Any) -> None:
        super().__init__(address_space)
        self.targets: dict[ua.NodeId, tuple[Camera, str]] = {}

    async def write(self, params: Any, user: Any = None) -> list[ua.StatusCode]:
        if user is None or user.role == UserRole.Admin:  # the server itself
            return await super().write(params)
        return [ua.StatusCode(await self._write_one(item, user.name)) for item in params.NodesToWrite]

    async def _write_one(self, item: Any, username: str | None) -> int:
        if item.NodeId not in self.targets or item.AttributeId != ua.AttributeIds.Value:
            return ua.StatusCodes.BadNotWritable
        if not username:
            return ua.StatusCodes.BadUserAccessDenied
        (camera, name), variant = self.targets[item.NodeId], item.Value.Value
        if item.Value.StatusCode and not item.Value.StatusCode.is_good():
            return ua.StatusCodes.BadWriteNotSupported
        if variant is None or variant.VariantType != _TYPES[WRITES[name].type] or variant.is_array:
            return ua.StatusCodes.BadTypeMismatch
        if not WRITES[name].least <= variant.Value <= WRITES[name].most:
            return ua.StatusCodes.BadOutOfRange
        if _pass_on(camera, name, variant.Value, {"source": "opcua", "operator": username}):
            return ua.StatusCodes.BadRequestNotAllowed
        await self._aspace.write_attribute_value(
            item.NodeId, ua.AttributeIds.Value, _data(variant.Value, WRITES[name].type)
        )
        return ua.StatusCodes.Good


def _pass_on(camera: Camera, name: str, value: Any, who: dict[str, str]) -> str | None:
    """Gives the refusal, if there is one. A PLC writes in every scan, so an acknowledge of 0 does nothing."""
    if name == "acknowledge":
        return camera.acknowledge(value, **who) if value else None
    if name == "test_alarm":
        return camera.set_test_input(value, **who)
    camera.tell(**{name: value})
    return None


def _data(value: Any, kind: type) -> ua.DataValue:
    now = datetime.now(timezone.utc)
    if value is None:
        return ua.DataValue(ua.Variant(), ua.StatusCode(ua.StatusCodes.BadNoData), now)
    return ua.DataValue(ua.Variant(kind(value), _TYPES[kind]), ua.StatusCode(), now)


def _variable(kind: type, writable: bool) -> ua.VariableAttributes:
    access = ua.AccessLevel.CurrentRead.mask | (ua.AccessLevel.CurrentWrite.mask if writable else 0)
    return ua.VariableAttributes(
        Value=ua.Variant(kind(), _TYPES[kind]),
        DataType=ua.NodeId(_TYPES[kind].value),
        ValueRank=ua.ValueRank.Scalar,
        ArrayDimensions=None,
        AccessLevel=access,
        UserAccessLevel=access,
    )


async def _add_node(
    server: Server, parent: ua.NodeId, node: ua.NodeId, name: str, node_type: int, attributes: Any
) -> None:
    """By the standard's AddNodes service, since asyncua's shortcuts differ between JetPack 6's version and today's."""
    is_variable = isinstance(attributes, ua.VariableAttributes)
    attributes.DisplayName = ua.LocalizedText(name)
    item = ua.AddNodesItem(
        ParentNodeId=parent,
        ReferenceTypeId=ua.NodeId(ua.ObjectIds.HasComponent if is_variable else ua.ObjectIds.Organizes),
        RequestedNewNodeId=node,
        BrowseName=ua.QualifiedName(name, node.NamespaceIndex),
        NodeClass=ua.NodeClass.Variable if is_variable else ua.NodeClass.Object,
        NodeAttributes=attributes,
        TypeDefinition=ua.NodeId(node_type),
    )
    (result,) = await server.iserver.isession.add_nodes([item])
    result.StatusCode.check()


class OpcUaLink:
    def __init__(self, config: OpcUaConfig, box: str, cameras: Sequence[Camera], log: EventLog) -> None:
        logging.getLogger("asyncua").setLevel(logging.CRITICAL)  # it logs each refused request, with a traceback
        self._config, self._box, self._cameras, self._log = config, box, cameras, log
        self._security, self._stop = _read_security(config), threading.Event()
        started: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run(started)), name="opcua", daemon=True)
        self._thread.start()
        try:
            started.result()
        except OSError as error:
            raise InputError(f"opcua.port: cannot listen on {config.host}:{config.port} ({error.strerror})") from error

    def close(self) -> None:
        self._stop.set()
        self._thread.join(10)

    async def _run(self, started: Future[None]) -> None:
        try:
            server = await self._new_server()
            await self._add_cameras(server)
            await server.start()
        except Exception as error:
            started.set_exception(error)
            return
        started.set_result(None)
        try:
            while not self._stop.is_set():
                await self._update(server)
                await asyncio.sleep(_UPDATE_SECONDS)
        finally:  # values that are no longer updated must not be served
            await server.stop()

    async def _new_server(self) -> Server:
        config, server = self._config, Server(user_manager=_Users(self._config))
        await server.init()
        server.set_server_name(f"coal-edge {self._box}")
        host = f"[{config.host}]" if config.host.version == 6 else config.host
        server.set_endpoint(f"opc.tcp://{host}:{config.port}/")
        server.set_identity_tokens([ua.UserNameIdentityToken if config.password else ua.AnonymousIdentityToken])
        server.set_security_policy(_POLICIES if self._security else [ua.SecurityPolicyType.NoSecurity])
        if self._security:
            certificate, key, uri = self._security
            await server.load_certificate(certificate, format="der")
            await server.load_private_key(key, format="der")
            await server.set_application_uri(uri)
        return server

    async def _add_cameras(self, server: Server) -> None:
        self._space = space = await server.register_namespace(NAMESPACE)
        self._shown: dict[tuple[str, str], Any] = {}
        server.iserver.attribute_service = writes = _Writes(server.iserver.aspace)
        folder, ids = ua.NodeId(1, space), ua.ObjectIds
        await _add_node(server, ua.NodeId(ids.ObjectsFolder), folder, "Cameras", ids.FolderType, ua.ObjectAttributes())
        for number, camera in enumerate(self._cameras, 2):
            parent = ua.NodeId(number, space)
            await _add_node(server, folder, parent, camera.name, ids.BaseObjectType, ua.ObjectAttributes())
            kinds = {name: kind for name, (kind, _) in named_values(camera.status(), False).items()}
            for name, kind in (kinds | {name: write.type for name, write in WRITES.items()}).items():
                node = self._node(camera, name)
                await _add_node(server, parent, node, name, ids.BaseDataVariableType, _variable(kind, name in WRITES))
                await server.write_attribute_value(node, _data(None, kind))
                if name in WRITES:
                    writes.targets[node] = camera, name

    def _node(self, camera: Camera, name: str) -> ua.NodeId:
        return ua.NodeId(f"{camera.name}.{name}", self._space)

    async def _update(self, server: Server) -> None:
        for camera in self._cameras:
            for name, (kind, value) in named_values(camera.status(), self._log.failing).items():
                value = None if isinstance(value, float) and not math.isfinite(value) else value
                if self._shown.get((camera.name, name)) != value:
                    self._shown[camera.name, name] = value
                    await server.write_attribute_value(self._node(camera, name), _data(value, kind))
