// Lets the app read secrets, and keeps the function key where Data Factory can read it.
param vaultName string
param usesAccessPolicies bool
param appId string
param appPrincipalId string
param factoryPrincipalId string

var secretsUser = subscriptionResourceId('Microsoft.Authorization/roleDefinitions', '4633458b-17de-408a-b874-0445c86b69e6')

resource vault 'Microsoft.KeyVault/vaults@2023-07-01' existing = {
  name: vaultName
}

resource functionKey 'Microsoft.KeyVault/vaults/secrets@2023-07-01' = {
  parent: vault
  name: 'factotum-function-key'
  properties: { value: listKeys('${appId}/host/default', '2023-12-01').functionKeys.default }
}

resource appReadsSecrets 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!usesAccessPolicies) {
  name: guid(vault.id, appPrincipalId, secretsUser)
  scope: vault
  properties: { principalId: appPrincipalId, principalType: 'ServicePrincipal', roleDefinitionId: secretsUser }
}

resource factoryReadsKey 'Microsoft.Authorization/roleAssignments@2022-04-01' = if (!usesAccessPolicies && !empty(factoryPrincipalId)) {
  name: guid(functionKey.id, factoryPrincipalId, secretsUser)
  scope: functionKey
  properties: { principalId: factoryPrincipalId, principalType: 'ServicePrincipal', roleDefinitionId: secretsUser }
}

resource policies 'Microsoft.KeyVault/vaults/accessPolicies@2023-07-01' = if (usesAccessPolicies) {
  parent: vault
  name: 'add'
  properties: {
    accessPolicies: [
      for id in filter([appPrincipalId, factoryPrincipalId], id => !empty(id)): {
        tenantId: tenant().tenantId
        objectId: id
        // The app lists a secret's versions to find its allowed-hosts tag.
        permissions: { secrets: id == appPrincipalId ? ['get', 'list'] : ['get'] }
      }
    ]
  }
}
